import { Option, type Command } from 'commander';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { Pool } from '../../routing/shards/layout.js';
import { countUpTo, repeated } from '../flag-values.js';
import { print } from '../text.js';
import { compare } from './compare.js';
import { readLayout, readSeed, readTenants, type RoutedLayout } from './input-files.js';
import { nginxConfiguration } from './nginx.js';
import { radiusOfCounts, radiusOfLayout } from './radius.js';
import { describeComparison, describeRadius, describeShards } from './report.js';

/** Sampled odds are alike under every seed, so they need no secret. */
const SAMPLING_SEED = 'sample';

/** The flags of each task. One that the task would ignore is refused. */
const TENANTS = ['tenant', 'tenants', 'seedFile'];
const TASKS = {
  counts: { name: 'with --nodes and --shard-size', flags: ['nodes', 'shardSize', 'noisy'] },
  radius: { name: "on a layout's blast radius", flags: ['noisy', 'seedFile'] },
  shards: { name: 'on the shards of tenants', flags: [...TENANTS, 'trafficClass'] },
  compare: { name: 'with --compare', flags: [...TENANTS, 'trafficClass', 'compare'] },
  nginx: { name: 'with --nginx', flags: [...TENANTS, 'nginx', 'defaultPool', 'tenantVariable'] },
};

type Flags = Partial<
  Record<'nodes' | 'shardSize' | 'noisy', number> &
    Record<'tenant' | 'tenants', string[]> &
    Record<'trafficClass' | 'compare' | 'defaultPool' | 'tenantVariable' | 'seedFile', string> &
    Record<'nginx' | 'json', true>
>;

export function defineRoutes(command: Command): void {
  command
    .description("Show tenants' shards and a layout's blast radius, or write an nginx configuration")
    .argument('[layout]', "A YAML or JSON file with a ShardRouter's nodes, shardSize and pools")
    .option('--nodes <n>', 'With --shard-size, instead of a layout', countUpTo(1e9))
    .option('--shard-size <k>', 'Nodes for each tenant', countUpTo(1e9))
    .option('--noisy <n>', 'For the blast radius: tenants that take down their shards (1)', countUpTo(1000))
    .option('--tenant <name>', "Show a tenant's shard. Repeatable", repeated)
    .option('--tenants <file>', 'One a line, a column in a .csv, or a list in a .json or .yaml', repeated)
    .option('--traffic-class <name>', 'For traffic of this class')
    .option('--compare <layout>', 'Show what a change to this layout would move')
    .option('--nginx', 'Print an nginx configuration that places the tenants')
    .option('--default-pool <name>', "The layout's pool for all other tenants")
    .option('--tenant-variable <name>', 'The nginx variable with the tenant (http_x_tenant_id)')
    .option('--seed-file <file>', 'A file that holds the seed, instead of the variable BULKHEAD_SEED')
    .option('--json', 'Print JSON')
    .addOption(new Option('--seed [seed]').hideHelp())
    .on('option:seed', () => {
      throw new Error('A seed in an argument shows in ps. Set BULKHEAD_SEED, or use --seed-file.');
    })
    .action(routes);
}

function chooseTask(flags: Flags): keyof typeof TASKS {
  if (flags.nodes || flags.shardSize) return 'counts';
  if (flags.nginx) return 'nginx';
  if (flags.compare !== undefined) return 'compare';
  return flags.tenant || flags.tenants ? 'shards' : 'radius';
}

async function routes(layoutFile: string | undefined, flags: Flags, command: Command): Promise<void> {
  if (layoutFile === undefined && Object.keys(flags).length === 0) command.help();
  const { nodes, shardSize, noisy = 1, trafficClass, seedFile, json } = flags;
  const task = chooseTask(flags);
  for (const option of command.options)
    if (option.attributeName() in flags && ![...TASKS[task].flags, 'json'].includes(option.attributeName()))
      throw new Error(`${option.long} has no effect ${TASKS[task].name}. See routes --help.`);
  if (nodes && shardSize && layoutFile === undefined)
    return print(radiusOfCounts(nodes, shardSize, noisy), json, describeRadius);
  if (task === 'counts' || layoutFile === undefined)
    throw new Error('Give one layout file, or else both --nodes and --shard-size. See routes --help.');

  const listed = await Promise.all((flags.tenants ?? []).map(readTenants));
  const tenants = [...new Set([flags.tenant ?? [], ...listed].flat())];
  if (task === 'nginx' && tenants.length === 0)
    throw new Error('--nginx needs the tenants to place. List them with --tenants or --tenant.');
  const secret = seedFile === undefined ? process.env.BULKHEAD_SEED || undefined : await readSeed(seedFile);
  if (secret === undefined && tenants.length > 0) throw seedMissing();
  const seed = secret ?? SAMPLING_SEED;
  const layout = await readLayout(layoutFile, seed);

  switch (task) {
    case 'radius':
      return print(radiusOfLayout(layout, noisy), json, describeRadius);
    case 'shards': {
      checkTrafficClass(trafficClass, [layout]);
      const shards = tenants.map((tenant) => ({
        tenant,
        shard: layout.router.shardFor(tenant, { trafficClass }),
      }));
      return print(shards, json, describeShards);
    }
    case 'compare': {
      const after = await readLayout(flags.compare!, seed);
      checkTrafficClass(trafficClass, [layout, after]);
      // The moves of pinned tenants are shown by name, and only the real seed gives the real ones.
      if (secret === undefined && poolsOf([layout, after]).some((pool) => pool.tenants.length > 0))
        throw seedMissing();
      return print(compare(layout, after, tenants, trafficClass), json, describeComparison);
    }
    case 'nginx':
      return print({ nginx: nginxConfiguration(layout, tenants, flags) }, json, ({ nginx }) => nginx);
  }
}

function seedMissing(): Error {
  return new Error("Placing tenants needs the router's seed. Set BULKHEAD_SEED, or use --seed-file.");
}

function poolsOf(layouts: RoutedLayout[]): Pool[] {
  return layouts.flatMap(({ pools }) => [...pools.values()]);
}

/** The router gives an unknown class the shared nodes. Here that would hide a misspelling. */
function checkTrafficClass(trafficClass: string | undefined, layouts: RoutedLayout[]): void {
  const known = poolsOf(layouts).flatMap((pool) => pool.trafficClasses);
  if (trafficClass === undefined || known.includes(trafficClass)) return;
  throw new Error(
    `No pool has the traffic class ${describeValue(trafficClass)}, so it uses the shared nodes.${didYouMean(trafficClass, known)}`,
  );
}
