// The algorithm as docs/routing/shards.md states it, with none of the router's shortcuts.
import { createHash } from 'node:crypto';
import type { ShardNode } from 'nestjs-bulkhead/routing';
import { SipHash } from '../../lib/routing/shards/siphash.js';

const WORD = 2n ** 32n;

function digest(key: Buffer, text: string) {
  const hash = new SipHash(key);
  hash.digest(text);
  return { low: BigInt(hash.low >>> 0), high: BigInt(hash.high >>> 0) };
}

export function documentedScores(seed: string, tenant: string, nodes: ShardNode[]) {
  const keys = createHash('sha256').update(`nestjs-bulkhead/shards/1:${seed}`).digest();
  const ofTenant = digest(keys.subarray(0, 16), tenant);
  return nodes.map(({ id, zone = '' }) => {
    const ofNode = digest(keys.subarray(16), id);
    let x = ((ofTenant.low ^ ofNode.low) * 0x9e3779b1n) % WORD;
    x = (((x ^ (x >> 16n)) + (ofTenant.high ^ ofNode.high)) * 0x85ebca6bn) % WORD;
    x = ((x ^ (x >> 15n)) * 0xc2b2ae35n) % WORD;
    return { id, zone, score: Number(x >> 1n) };
  });
}

export function documentedShard(seed: string, tenant: string, nodes: ShardNode[], shardSize: number) {
  const compare = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);
  const byScore = documentedScores(seed, tenant, nodes).sort(
    (a, b) => a.score - b.score || compare(a.zone, b.zone) || compare(a.id, b.id),
  );
  return byScore
    .map(({ id, zone }, index) => ({
      id,
      rank: zone === '' ? 0 : byScore.slice(0, index).filter((other) => other.zone === zone).length,
    }))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, shardSize)
    .map(({ id }) => id);
}
