import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { OutputKind } from '../shorten/excerpt.js';
import type { Chunks } from './blocks.js';

/** The artifact that an excerpt or a page was made from. */
export interface Origin {
  path: string;
  kind?: OutputKind;
  /** Makes a page again, within another cap. An excerpt has none. */
  page?: (chunks: Chunks, maxTokens: number) => Promise<string>;
}

/**
 * Remembers where the latest excerpts and pages came from, in case one meets a smaller cap.
 * By their whole text, because a notice can be quoted or forged, and then the text around it would be lost.
 */
export class Origins {
  private readonly byDigest = new LRUCache<string, Origin>({ max: 1000 });
  private longest = 0;

  remember(text: string, origin: Origin): void {
    this.longest = Math.max(this.longest, text.length);
    this.byDigest.set(digestOf(text), origin);
  }

  of(text: string): Origin | undefined {
    // Hashing an output of 100 MB would hold the event loop.
    return text.length > this.longest ? undefined : this.byDigest.get(digestOf(text));
  }
}

function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('base64');
}
