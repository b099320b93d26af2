import { createHash } from 'node:crypto';
import type { OutputKind } from '../shorten/excerpt.js';
import type { Chunks } from './blocks.js';

/** The artifact that an excerpt or a page was made from. */
export interface Origin {
  path: string;
  kind?: OutputKind;
  /** Makes a page again, within another cap. An excerpt has none. */
  page?: (chunks: Chunks, maxTokens: number) => Promise<string>;
}

const MAX_ORIGINS = 1000;

/**
 * Remembers where the latest excerpts and pages came from, in case one meets a smaller cap.
 * By their whole text, because a notice can be quoted or forged, and then the text around it would be lost.
 */
export class Origins {
  private readonly byDigest = new Map<string, Origin>();
  private longest = 0;

  remember(text: string, origin: Origin): void {
    const digest = digestOf(text);
    this.longest = Math.max(this.longest, text.length);
    this.byDigest.delete(digest);
    this.byDigest.set(digest, origin);
    if (this.byDigest.size > MAX_ORIGINS) this.byDigest.delete(this.byDigest.keys().next().value!);
  }

  of(text: string): Origin | undefined {
    // Hashing an output of 100 MB would hold the event loop.
    return text.length > this.longest ? undefined : this.byDigest.get(digestOf(text));
  }
}

function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('base64');
}
