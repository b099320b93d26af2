import { LRUCache } from 'lru-cache';
import { artifactExists } from './artifacts/artifact-store.js';
import { digestOf } from './digest.js';
import type { Cap, CappedOutput, OutputCapper } from './output-capper.js';
import { paced } from './pacing.js';

/** Which call a result answers, and whether it may have been capped before, as in an earlier turn of a chat. */
export interface ResultOrigin {
  toolCallId: string | undefined;
  mayRepeat: boolean;
}

/** Remembers the latest tool results, so that a chat that sends them again does not save and count them again. */
export class CappedResults {
  /** The text of a result within its cap is left out. */
  private readonly known = new LRUCache<string, CappedOutput>({
    max: 20_000,
    maxSize: 8_000_000,
    sizeCalculation: ({ text }) => text.length + 1,
  });

  constructor(private readonly capper: OutputCapper) {}

  /** Caps a text that has been redacted. */
  async cap(text: string, cap: Cap, { toolCallId, mayRepeat }: ResultOrigin): Promise<CappedOutput> {
    const { capper } = this;
    const key = await paced(digestOf([toolCallId, cap], text));
    const known = mayRepeat ? this.known.get(key) : undefined;
    if (known && !known.truncated) return { ...known, text };
    if (known?.artifactPath && (await artifactExists(capper.store, known.artifactPath, cap.scope)))
      return known;

    const { tokens, fits } = await capper.measure(text, cap.maxTokens);
    const output = fits ? { text, tokens, truncated: false } : await capper.cut(text, cap);
    // The artifact tools count their own pages.
    if (!known && !capper.origins.of(text)?.page) this.count(text, tokens, output, cap, toolCallId);
    this.known.set(key, fits ? { ...output, text: '' } : output);
    return output;
  }

  private count(text: string, tokens: number, output: CappedOutput, cap: Cap, toolCallId?: string): void {
    const { capper } = this;
    const earlier = capper.counted.take(text, toolCallId);
    if (earlier === undefined) capper.record(cap, tokens, output);
    else if (output.truncated && !earlier.truncated) capper.usage.countTruncation(earlier.tool);
    // An agent's cap is the last one.
    if (cap.agent !== undefined) return;
    const truncated = output.truncated || earlier?.truncated === true;
    capper.counted.add(output.text, { tool: earlier?.tool ?? cap.tool, truncated }, toolCallId);
  }
}
