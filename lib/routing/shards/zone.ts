import { LowestScores } from './lowest-scores.js';
import type { SipHash } from './siphash.js';

/** Scores are whole numbers below this. */
export const SCORE_RANGE = 2 ** 31;

/** Finds the nodes of one zone that have the lowest scores for a tenant. */
export class Zone {
  /** Two words for each node. */
  readonly #digests: Int32Array;
  readonly #best: LowestScores;
  /** Only nodes that score under this are tried at first, which usually suffices. It saves sorting, and changes no result. */
  readonly #cutoff: number;

  constructor(ids: readonly string[], wanted: number, nodeHash: SipHash) {
    const digests = ids.flatMap((id) => {
      nodeHash.digest(id);
      return [nodeHash.low, nodeHash.high];
    });
    this.#digests = Int32Array.from(digests);
    this.#best = new LowestScores(Math.min(wanted, ids.length));
    const share = Math.min(1, (wanted + 2 * Math.sqrt(wanted)) / ids.length);
    this.#cutoff = Math.floor(share * (SCORE_RANGE - 1));
  }

  /** The result holds indexes into `ids`, and is reused by the next call. */
  best(low: number, high: number): LowestScores {
    this.#scan(low, high, this.#cutoff);
    if (this.#best.length < this.#best.size) this.#scan(low, high, SCORE_RANGE - 1);
    return this.#best;
  }

  #scan(low: number, high: number, cutoff: number): void {
    const digests = this.#digests;
    const words = digests.length | 0;
    const limit = cutoff | 0;
    this.#best.length = 0;
    for (let word = 0; word < words; word += 2) {
      const nodeScore = score(low ^ digests[word]!, high ^ digests[word + 1]!);
      if (nodeScore <= limit) this.#best.offer(word >> 1, nodeScore);
    }
  }
}

/** Mixes 64 bits into a score. The secrecy comes from the digests, so this needs only to be even. */
function score(low: number, high: number): number {
  let mixed = Math.imul(low, 0x9e3779b1);
  mixed = Math.imul((mixed ^ (mixed >>> 16)) + high, 0x85ebca6b);
  return Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35) >>> 1;
}
