import { BulkheadConfigError } from '../core/model/config-error.js';
import { TokenMeter } from './token-meter.js';

let loading: Promise<TokenMeter> | undefined;

/** The default meter. Its tokenizer is an optional peer and slow to load, so that waits for the first use. */
export function o200kMeter(): Promise<TokenMeter> {
  return (loading ??= load());
}

async function load(): Promise<TokenMeter> {
  const { countTokens } = await import('gpt-tokenizer/encoding/o200k_base').catch((cause: unknown) => {
    throw new BulkheadConfigError(
      'ContextBulkhead could not load gpt-tokenizer. Run "npm install gpt-tokenizer", or give it a countTokens function.',
      { cause },
    );
  });
  // '<|endoftext|>' in a tool's output is text like any other; by default the tokenizer throws on it.
  const asText = { disallowedSpecial: new Set<string>() };
  // The tokenizer is many times slower until V8 has compiled its large patterns and its merging of long runs.
  // That stall belongs here, not in a later call.
  for (const text of ['a', 'a', 'é', 'é', '…', '…', 'z'.repeat(2000), '🙂'.repeat(1000)]) {
    countTokens(text, asText);
  }
  return new TokenMeter((text) => countTokens(text, asText), true);
}
