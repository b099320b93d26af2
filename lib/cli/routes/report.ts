import { counted } from '../text.js';
import type { Comparison } from './compare.js';
import type { Radius, RadiusReport } from './radius.js';

export function describeShards(shards: { tenant: string; shard: string[] }[]): string {
  return shards.map(({ tenant, shard }) => `${show(tenant)}: ${list(shard)}`).join('\n');
}

export function describeRadius({ noisyTenants, radii, dedicatedPools }: RadiusReport): string {
  const sections = radii.map((radius) => describePool(radius, noisyTenants));
  for (const { pool, nodes, tenants } of dedicatedPools)
    sections.push(`Pool ${show(pool)}: ${counted(nodes, 'node')}, for ${counted(tenants, 'pinned tenant')}.`);
  return sections.join('\n\n');
}

function describePool(radius: Radius, noisyTenants: number): string {
  const { pool, nodes, shardSize, shards, samples, busiest } = radius;
  const chance = (share: number): string => {
    if (share === 0 && samples) return `none of ${counted(samples, 'sample')}`;
    return share > 0 && share < 0.5 ? `${percent(share)} (1 in ${figure(1 / share)})` : percent(share);
  };
  const basis = samples
    ? `Sampled over ${counted(samples, 'tenant')}`
    : `Exact, over ${counted(BigInt(shards!), 'possible shard')}`;
  return [
    `${pool === undefined ? 'Shared nodes' : `Pool ${show(pool)}`}: ${counted(nodes, 'node')}, shards of ${shardSize}. ${basis}.`,
    `  With ${counted(noisyTenants, 'noisy tenant')}, another tenant loses`,
    `    its whole shard    ${chance(radius.fullyCovered)}`,
    `    at least one node  ${chance(radius.anyOverlap)}`,
    ...(busiest
      ? [`  The busiest node, ${show(busiest.node)}, has ${busiest.load.toFixed(2)} times the mean load.`]
      : []),
  ].join('\n');
}

export function describeComparison(comparison: Comparison): string {
  const { tenants, moved, movedEntirely, mostMembersChanged } = comparison;
  const share = (part: number): string => `${part.toLocaleString('en')} (${percent(part / tenants)})`;
  return [
    `Nodes added: ${list(comparison.addedNodes)}. Nodes removed: ${list(comparison.removedNodes)}.`,
    `Of ${counted(tenants, comparison.sampled ? 'sampled tenant' : 'tenant')}:`,
    `  get another shard  ${share(moved)}`,
    `  keep no node       ${share(movedEntirely)}`,
    `The most that one of their shards changes is ${counted(mostMembersChanged, 'member')}.`,
    ...comparison.moves.map(
      ({ tenant, leaves, joins }) => `${show(tenant)}: leaves ${list(leaves)}; joins ${list(joins)}`,
    ),
  ].join('\n');
}

/** Quoted unless plain, so that a name cannot pass for other output or drive the terminal. */
function show(name: string): string {
  if (/^[\p{L}\p{N}_.@:/-]+$/u.test(name)) return name;
  return JSON.stringify(name).replace(/\p{C}/gu, (hidden) => `\\u{${hidden.codePointAt(0)!.toString(16)}}`);
}

function list(names: string[]): string {
  return names.map(show).join(', ') || 'none';
}

function figure(value: number): string {
  const notation = value >= 1e15 || (value > 0 && value < 1e-4) ? 'scientific' : 'standard';
  return value.toLocaleString('en', { maximumSignificantDigits: 3, notation }).toLowerCase();
}

function percent(share: number): string {
  return `${figure(share * 100)}%`;
}
