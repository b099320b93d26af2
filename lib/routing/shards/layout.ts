import * as v from 'valibot';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import {
  namedEntries,
  nonEmptyText,
  optionsObject,
  parseOptions,
  wholeNumber,
} from '../../core/config/schema.js';
import { describeValue } from '../../core/util/describe-value.js';

/** A server that tenants can be placed on. */
export interface ShardNode {
  /** What placement goes by. Keep it when the server restarts or its address changes. */
  id: string;
  /** Its availability zone. Default: a zone of its own. */
  zone?: string | undefined;
  /** Its `host:port`, for a proxy and the `routes` command. It takes no part in placement. */
  address?: string | undefined;
}

/** Nodes that only the named tenants and traffic classes use. */
export interface ShardPool {
  nodes: readonly (string | ShardNode)[];
  /** How many of these nodes each tenant gets. Default: all of them. */
  shardSize?: number;
  /** All of these tenants' traffic comes here, whatever its class. */
  tenants?: readonly string[];
  /** Traffic of these classes comes here, unless its tenant is pinned. */
  trafficClasses?: readonly string[];
}

/** Options of `ShardRouter`. */
export interface ShardRouterOptions {
  /** The nodes that all unpinned tenants share, in any order. */
  nodes: readonly (string | ShardNode)[];
  /** How many nodes each tenant gets. */
  shardSize: number;
  /** A secret, the same in every process. Whoever knows it can choose a name that lands on a victim's shard. */
  seed: string;
  /** Dedicated pools, by name. Default: none. */
  pools?: Record<string, ShardPool>;
}

const listOf = <S extends v.GenericSchema>(item: S): v.GenericSchema<unknown, v.InferOutput<S>[]> =>
  v.array(item, 'must be a list');

const nodeDetails = optionsObject({
  id: nonEmptyText,
  zone: v.optional(nonEmptyText),
  address: v.optional(nonEmptyText),
});
const nodeId = v.pipe(
  nonEmptyText,
  v.transform((id): ShardNode => ({ id })),
);
const nodes = v.pipe(
  listOf(v.lazy((input) => (typeof input === 'object' ? nodeDetails : nodeId))),
  v.check((list) => list.length > 0, 'must list at least one node'),
);

const schema = optionsObject({
  nodes,
  shardSize: wholeNumber(1),
  seed: nonEmptyText,
  pools: v.optional(
    namedEntries(
      optionsObject({
        nodes,
        shardSize: v.optional(wholeNumber(1)),
        tenants: v.optional(listOf(v.string('must be a string')), []),
        trafficClasses: v.optional(listOf(nonEmptyText), []),
      }),
    ),
    {},
  ),
});

/** A set of nodes to shard over, and who is pinned to it. */
export interface Pool {
  readonly nodes: readonly ShardNode[];
  readonly shardSize: number;
  readonly tenants: readonly string[];
  readonly trafficClasses: readonly string[];
}

export interface Layout {
  readonly seed: string;
  readonly shared: Pool;
  readonly pools: ReadonlyMap<string, Pool>;
}

/** Checks a `ShardRouter`'s options, or throws a `BulkheadConfigError`. */
export function parseLayout(options: unknown): Layout {
  const { seed, nodes, shardSize, pools: given } = parseOptions(schema, options, '');
  const shared: Pool = { nodes, shardSize, tenants: [], trafficClasses: [] };
  const pools = new Map<string, Pool>();
  const byPath = new Map([['', shared]]);
  for (const [name, pool] of given) {
    pools.set(name, { ...pool, shardSize: pool.shardSize ?? pool.nodes.length });
    byPath.set(`pools.${name}.`, pools.get(name)!);
  }

  for (const [path, pool] of byPath)
    if (pool.shardSize > pool.nodes.length)
      throw new BulkheadConfigError(
        `${path}shardSize is ${pool.shardSize}, but ${path}nodes lists only ${pool.nodes.length}. Add nodes or lower it.`,
      );
  for (const key of ['nodes', 'tenants', 'trafficClasses'] as const) refuseRepeats(byPath, key);
  return { seed, shared, pools };
}

function refuseRepeats(pools: Map<string, Pool>, key: 'nodes' | 'tenants' | 'trafficClasses'): void {
  const firstSeen = new Map<string, string>();
  for (const [path, pool] of pools)
    for (const [index, item] of pool[key].entries()) {
      const name = typeof item === 'string' ? item : item.id;
      const place = `${path}${key}.${index}`;
      if (firstSeen.has(name))
        throw new BulkheadConfigError(
          `${place} repeats ${describeValue(name)} from ${firstSeen.get(name)}. List it once, in one pool.`,
        );
      firstSeen.set(name, place);
    }
}
