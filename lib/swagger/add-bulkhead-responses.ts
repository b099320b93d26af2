import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import * as v from 'valibot';
import { oneOf, optionsObject, parseOptions } from '../core/config/schema.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { REJECTION_REASONS, type RejectionReason } from '../core/model/exceptions.js';
import { runtimeIn } from '../nest/discovery/find-runtime.js';
import { Container } from '../nest/internals/container.js';
import { answersOf } from './answers.js';
import { matchOperations } from './operations.js';
import { responseOf } from './responses.js';

export interface BulkheadResponsesOptions {
  /** Reasons that no option shows, such as `'deadline-exceeded'` if `classify` returns a deadline. Default: none. */
  reasons?: RejectionReason[];
}

const schema = optionsObject({
  reasons: v.optional(v.array(oneOf(...REJECTION_REASONS), 'must be a list of reasons'), []),
});

/**
 * Adds 503, and 429 or 504 where they can happen, to the guarded routes of an OpenAPI document. A response that is
 * already there stays as it is. Changes the document, and returns it.
 */
export function addBulkheadResponses<Document extends { paths: object; components?: { schemas?: object } }>(
  app: INestApplicationContext,
  document: Document,
  options: BulkheadResponsesOptions = {},
): Document {
  const { reasons } = parseOptions(schema, options, 'addBulkheadResponses');
  if (typeof app?.get !== 'function' || typeof document?.paths !== 'object') {
    throw new BulkheadConfigError(
      'addBulkheadResponses needs the application, and then what SwaggerModule.createDocument returned.',
    );
  }
  const runtime = runtimeIn(app);
  const container = new Container(app.get(ModulesContainer));
  const schemas = ((document.components ??= {}).schemas ??= {}) as Record<string, unknown>;
  for (const { operation, verb, routes } of matchOperations(container, document.paths)) {
    const answers = routes
      .flatMap(({ type, handler }) => runtime?.planOfHandler(type, handler)?.steps ?? [])
      .flatMap((step) => answersOf(step, verb, reasons));
    // A copy, since operations may share one object.
    const responses = (operation.responses = { ...operation.responses });
    for (const { status } of answers) {
      const ofStatus = answers.filter((answer) => answer.status === status);
      responses[status] ??= responseOf(ofStatus, schemas);
    }
  }
  return document;
}
