import {
  BadRequestException,
  MisdirectedException,
  ServiceUnavailableException,
  type CanActivate,
  type ExecutionContext,
} from '@nestjs/common';
import * as v from 'valibot';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { callback, nonEmptyText, optionsObject, parseOptions } from '../../core/config/schema.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { CellRouter } from '../cells/cell-router.js';
import type { CellRoutingError } from '../cells/cell-routing-error.js';
import type { ShardRouter } from '../shards/shard-router.js';
import { refuse } from './refuse.js';
import { runLast } from '../../nest/internals/guards-patch.js';

type ReadFromRequest = (context: ExecutionContext) => string | undefined;

/** Options of `PlacementGuard`. */
export interface PlacementGuardOptions {
  /** A router with the same options as the one that sends the traffic. */
  router: ShardRouter | CellRouter;
  /** This instance's node id, or its cell's id. */
  id: string;
  /** The request's tenant. `undefined` lets the request through, as a health probe needs. */
  tenantOf: ReadFromRequest;
  /** The request's traffic class, for a `ShardRouter` that pins classes. Default: none. */
  trafficClassOf?: ReadFromRequest;
}

const schema = optionsObject({
  router: v.custom<ShardRouter | CellRouter>(
    (router) => typeof (router as ShardRouter | null)?.serves === 'function',
    'must be a ShardRouter or a CellRouter',
  ),
  id: nonEmptyText,
  tenantOf: callback<ReadFromRequest>(),
  trafficClassOf: v.optional(callback<ReadFromRequest>()),
});

/**
 * Answers 421 Misdirected Request to a tenant that belongs to another shard or cell, and 503 to one that is moving.
 * It runs after every other guard, wherever it is registered, so `tenantOf` sees what authentication found.
 */
export class PlacementGuard implements CanActivate {
  static #runsLast = false;
  readonly #options: v.InferOutput<typeof schema>;

  constructor(options: PlacementGuardOptions) {
    this.#options = parseOptions(schema, options, '');
    const { router, id } = this.#options;
    const ids = ('nodes' in router ? router.nodes : router.cells).map((each) => each.id);
    if (!ids.includes(id))
      throw new BulkheadConfigError(
        `id is ${describeValue(id)}, which the router does not list, so every tenant would be refused.${didYouMean(id, ids)}`,
      );
    if (!PlacementGuard.#runsLast) runLast(PlacementGuard);
    PlacementGuard.#runsLast = true;
  }

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const { router, id, tenantOf, trafficClassOf } = this.#options;
    const tenant = tenantOf(context);
    if (tenant === undefined) return true;
    const served = router.serves(id, tenant, { trafficClass: trafficClassOf?.(context) });
    if (served === true) return true;
    return Promise.resolve(served)
      .then(admit, explain)
      .catch((error: unknown) => refuse(context, error));
  }
}

function admit(served: boolean): true {
  if (served) return true;
  throw new MisdirectedException('This instance does not serve this tenant.');
}

function explain(error: CellRoutingError): never {
  if (error.reason === 'invalid-tenant') throw new BadRequestException(error.message);
  if (error.reason === 'tenant-moving') throw new ServiceUnavailableException(error.message);
  // The store's own message may name a host or a path, which is not for clients.
  if (error.reason === 'store-unavailable')
    throw new ServiceUnavailableException("This tenant's cell cannot be looked up now.", { cause: error });
  throw error;
}
