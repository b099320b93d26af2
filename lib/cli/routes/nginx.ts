import { didYouMean } from '../../core/config/did-you-mean.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { Pool, ShardNode } from '../../routing/shards/layout.js';
import { figure } from '../text.js';
import type { RoutedLayout } from './input-files.js';
import { block, tenantMaps } from './nginx-tenant-maps.js';

const HOST_AND_PORT = /^(\w[\w.-]*|\[[\da-f:.]+\]):\d{1,5}$/i;
/** nginx looks through all upstreams for each one that it loads, and for each request. */
const MOST_SHARDS = 10_000;

const PREAMBLE = `# Written by \`nestjs-bulkhead routes --nginx\`. It shows who shares nodes with whom, so keep it private.
# Include it in the http block, before any other map, and use: proxy_pass http://$bulkhead_upstream;

# Over HTTP/1.0, a response that the application cuts short would look complete.
proxy_http_version 1.1;`;

type NginxOptions = { defaultPool?: string; tenantVariable?: string };

/** One upstream for each shard, so that nginx's own failover stays inside the shard. */
export function nginxConfiguration(layout: RoutedLayout, tenants: string[], options: NginxOptions): string {
  const { router, pools } = layout;
  const variable = checkVariable(options.tenantVariable ?? 'http_x_tenant_id');
  const fallback = findDefaultPool(pools, options.defaultPool).nodes.map(({ id }) => id);
  // nginx would otherwise mark a node down for one failed request, and for every tenant of the shard.
  const servers = new Map(router.nodes.map((node) => [node.id, `server ${addressOf(node)} max_fails=0;`]));
  const classes = variableSuffixes([...pools.values()].flatMap((pool) => pool.trafficClasses));
  // A 421 is retried on the first and the last node. When a layout changes by one node, one of them is right.
  const outputs = [...classes.keys()].flatMap((suffix) =>
    ['upstream', 'first', 'last'].map((kind) => `bulkhead_${kind}${suffix}`),
  );

  const upstreams = new Map<string, number>();
  const serversOf = (ids: string[]): string => ids.map((id) => servers.get(id)).join('\n  ');
  const distinctShards = new Set<string>();
  const rows = new Map<string, number>();
  const rowOfTenant = new Map<string, number>();
  for (const tenant of [...tenants, ...[...pools.values()].flatMap((pool) => pool.tenants)].sort()) {
    const row = [...classes.values()].flatMap((trafficClass) => {
      const shard = router.shardFor(tenant, { trafficClass }).sort();
      distinctShards.add(serversOf(shard));
      return [shard, shard.slice(0, 1), shard.slice(-1)].map((ids) => numberOf(upstreams, serversOf(ids)));
    });
    rowOfTenant.set(tenant, numberOf(rows, row.join()));
    if (distinctShards.size > MOST_SHARDS)
      throw new Error(
        `These tenants have over ${figure(MOST_SHARDS)} different shards, which is too many for nginx to load in good time. Lower shardSize, list fewer tenants, or route with a ShardRouter in a gateway (see docs/routing/shards.md).`,
      );
  }

  return [
    PREAMBLE,
    ...tenantMaps(rowOfTenant, variable),
    ...outputs.map((output, column) =>
      block(`map $bulkhead_row $${output}`, [
        'default bulkhead_default;',
        ...[...rows].map(([row, number]) => `${number} bulkhead_shard_${row.split(',')[column]};`),
      ]),
    ),
    block('upstream bulkhead_default', [serversOf(fallback)]),
    ...[...upstreams].map(([lines, number]) => block(`upstream bulkhead_shard_${number}`, [lines])),
  ].join('\n\n');
}

/** Numbers distinct values from 1, in the order in which they come. */
function numberOf(numbers: Map<string, number>, value: string): number {
  if (!numbers.has(value)) numbers.set(value, numbers.size + 1);
  return numbers.get(value)!;
}

function findDefaultPool(pools: ReadonlyMap<string, Pool>, name: string | undefined): Pool {
  const fix = 'Add a pool with only nodes to the layout, and name it with --default-pool.';
  if (name === undefined) throw new Error(`--nginx needs a pool for the tenants that are not listed. ${fix}`);
  const pool = pools.get(name);
  if (!pool)
    throw new Error(`The layout has no pool ${describeValue(name)}.${didYouMean(name, pools.keys())} ${fix}`);
  if (pool.tenants.length + pool.trafficClasses.length > 0)
    throw new Error(`The pool ${describeValue(name)} is dedicated, so other tenants must not use it. ${fix}`);
  return pool;
}

function addressOf({ id, address = id }: ShardNode): string {
  if (HOST_AND_PORT.test(address)) return address;
  throw new Error(
    `Node ${describeValue(id)} needs an address in the form host:port, but has ${describeValue(address)}. Set its address.`,
  );
}

function checkVariable(variable: string): string {
  if (/^\$?[a-z_]\w*$/i.test(variable)) return variable.replace('$', '');
  throw new Error(
    `--tenant-variable must name an nginx variable, such as http_x_tenant_id or host, but is ${describeValue(variable)}.`,
  );
}

/** The traffic class for each ending of a variable's name. nginx's names ignore case, and must be short. */
function variableSuffixes(trafficClasses: string[]): Map<string, string | undefined> {
  const suffixes = new Map<string, string | undefined>([['', undefined]]);
  for (const trafficClass of trafficClasses) {
    const suffix = `_${trafficClass.toLowerCase().replaceAll('-', '_')}`;
    if (!/^[\w-]{1,28}$/.test(trafficClass) || suffixes.has(suffix))
      throw new Error(
        `The traffic class ${describeValue(trafficClass)} cannot name an nginx variable of its own. ` +
          'Use up to 28 letters, digits, - and _, and let classes differ by more than case.',
      );
    suffixes.set(suffix, trafficClass);
  }
  return suffixes;
}
