import { REJECTION_REASONS } from '../core/model/exceptions.js';
import type { Answer } from './answers.js';

const SCHEMA_NAMES = { refusal: 'BulkheadRefusal', timeout: 'BulkheadTimeout' };

const DESCRIPTIONS: Record<Answer['body'], string> = {
  refusal: 'The request was refused before its work began.',
  timeout: 'The work took too long. It may still succeed.',
  fallback: 'The request was refused, and a fallback answered in its place.',
};

function errorSchema(code: string, required: object, optional: object = {}): object {
  const always = {
    statusCode: { type: 'integer' },
    error: { type: 'string' },
    message: { type: 'string' },
    code: { type: 'string', enum: [code] },
    ...required,
  };
  return { type: 'object', required: Object.keys(always), properties: { ...always, ...optional } };
}

function schemaOf(body: keyof typeof SCHEMA_NAMES): object {
  const compartment = { type: 'string' };
  if (body === 'timeout') return errorSchema('BULKHEAD_TIMEOUT', { compartment });
  const reason = { type: 'string', enum: [...REJECTION_REASONS] };
  return errorSchema('BULKHEAD_FULL', { reason, retryAfterMs: { type: 'number' } }, { compartment });
}

/** The OpenAPI response for answers of one status. It adds the schemas that it refers to. */
export function responseOf(answers: Answer[], schemas: Record<string, unknown>): object {
  const bodies = [...new Set(answers.map(({ body }) => body))];
  const description = bodies.map((body) => DESCRIPTIONS[body]).join(' Or: ');
  const headers = answers.some(({ hasRetryAfter }) => hasRetryAfter) && {
    headers: {
      'Retry-After': { description: 'Seconds to wait before a retry.', schema: { type: 'integer' } },
    },
  };
  // A fallback's body can be anything.
  if (!bodies.every((body) => body !== 'fallback')) return { description, ...headers };
  const references = bodies.map((body) => {
    schemas[SCHEMA_NAMES[body]] ??= schemaOf(body);
    return { $ref: `#/components/schemas/${SCHEMA_NAMES[body]}` };
  });
  const schema = references.length === 1 ? references[0] : { oneOf: references };
  return { description, ...headers, content: { 'application/json': { schema } } };
}
