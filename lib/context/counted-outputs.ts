import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';

/** How an output was counted. */
export interface Counted {
  tool: string;
  truncated: boolean;
}

/** Remembers the outputs that a cap has counted, until they meet the next cap, so that one call counts once. */
export class CountedOutputs {
  private readonly waiting = new LRUCache<string, Counted & { copies: number }>({ max: 1000 });
  private longest = 0;

  add(text: string, counted: Counted, toolCallId?: string): void {
    this.longest = Math.max(this.longest, text.length);
    const key = keyOf(text, toolCallId);
    this.waiting.set(key, { ...counted, copies: (this.waiting.get(key)?.copies ?? 0) + 1 });
  }

  /** Each count is handed over once, because another call may give the same text. */
  take(text: string, toolCallId: string | undefined): Counted | undefined {
    // Hashing an output of 100 MB would hold the event loop.
    if (text.length > this.longest) return undefined;
    const key = [keyOf(text, toolCallId), keyOf(text)].find((each) => this.waiting.has(each));
    if (key === undefined) return undefined;
    const counted = this.waiting.get(key)!;
    if (--counted.copies === 0) this.waiting.delete(key);
    return counted;
  }
}

function keyOf(text: string, toolCallId = ''): string {
  return createHash('sha256').update(text).digest('base64') + toolCallId;
}
