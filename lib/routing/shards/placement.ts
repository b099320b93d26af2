// Placement, version 1. Users' data and caches sit where this file says, so its results may never change.
// docs/routing/shards.md states the algorithm, and test/routing/golden-shards.json pins it.
import { createHash } from 'node:crypto';
import { LowestScores } from './lowest-scores.js';
import { SipHash } from './siphash.js';
import { SCORE_RANGE, Zone } from './zone.js';

interface PlacedNode {
  readonly id: string;
  readonly zone?: string | undefined;
}

/** Chooses `shardSize` of one pool's nodes for a tenant, by rendezvous hashing. */
export class Placement {
  readonly #tenantHash: SipHash;
  readonly #ids: string[] = [];
  readonly #zones: { zone: Zone; firstNode: number; rankStep: number }[] = [];
  readonly #shard: LowestScores;

  constructor(nodes: readonly PlacedNode[], shardSize: number, seed: string) {
    const keys = createHash('sha256').update(`nestjs-bulkhead/shards/1:${seed}`).digest();
    this.#tenantHash = new SipHash(keys.subarray(0, 16));
    this.#shard = new LowestScores(shardSize);

    const nodeHash = new SipHash(keys.subarray(16));
    const zones = idsByZone(nodes);
    const deepest = ranksNeeded(zones, shardSize);
    for (const [name, ids] of zones) {
      // Each zone's best node comes before any zone's second best. A node with no zone is the best of its own.
      const [wanted, rankStep] = name === undefined ? [shardSize, 0] : [deepest, SCORE_RANGE];
      this.#zones.push({ zone: new Zone(ids, wanted, nodeHash), firstNode: this.#ids.length, rankStep });
      for (const id of ids) this.#ids.push(id);
    }
  }

  shardFor(tenant: string): string[] {
    this.#tenantHash.digest(tenant);
    const { low, high } = this.#tenantHash;
    const shard = this.#shard;
    shard.length = 0;
    for (const { zone, firstNode, rankStep } of this.#zones) {
      const { size, nodes, scores } = zone.best(low, high);
      for (let rank = 0; rank < size; rank++)
        shard.offer(firstNode + nodes[rank]!, rank * rankStep + scores[rank]!);
    }
    const ids = Array<string>(shard.size);
    for (let place = 0; place < shard.size; place++) ids[place] = this.#ids[shard.nodes[place]!]!;
    return ids;
  }
}

/** Sorted by zone and then by id, so that a tie falls the same way whatever the order of `nodes`. */
function idsByZone(nodes: readonly PlacedNode[]): Map<string | undefined, string[]> {
  const compare = (a = '', b = ''): number => (a < b ? -1 : a > b ? 1 : 0);
  const zones = new Map<string | undefined, string[]>();
  for (const { id, zone } of nodes.toSorted((a, b) => compare(a.zone, b.zone) || compare(a.id, b.id))) {
    if (!zones.has(zone)) zones.set(zone, []);
    zones.get(zone)!.push(id);
  }
  return zones;
}

/** The most members that one zone can give a shard. */
function ranksNeeded(zones: Map<string | undefined, string[]>, shardSize: number): number {
  for (let ranks = 1; ; ranks++) {
    let offered = 0;
    for (const [zone, ids] of zones) offered += zone === undefined ? ids.length : Math.min(ids.length, ranks);
    if (offered >= shardSize) return ranks;
  }
}
