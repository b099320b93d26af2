import type { OutputCapper } from '../output-capper.js';
import { isPinned, MESSAGE_OVERHEAD_TOKENS, totalTokens, type Entry } from './history.js';

/** Enough for a notice and a path. */
const SMALLEST_SHARE_TOKENS = 60;

/**
 * Shortens the results of the latest step until together they take at most half of the budget that is not pinned.
 * Small results stay whole, and the large ones share the rest equally.
 */
export async function shareRoom(
  entries: readonly Entry[],
  { budgetTokens, scope }: { budgetTokens: number; scope?: string },
  capper: OutputCapper,
): Promise<Entry[]> {
  const results = entries.filter((entry) => entry.raw !== undefined && !isPinned(entry.message));
  let room = (budgetTokens - totalTokens(entries.filter((entry) => isPinned(entry.message)))) / 2;
  const shortened = new Map<Entry, Entry>();

  for (const [index, entry] of results.sort((a, b) => a.tokens - b.tokens).entries()) {
    const share = Math.floor(room / (results.length - index)) - MESSAGE_OVERHEAD_TOKENS;
    const maxTokens = Math.max(SMALLEST_SHARE_TOKENS, share);
    if (entry.tokens > maxTokens + MESSAGE_OVERHEAD_TOKENS) {
      const { text, tokens, artifactPath } = await capper.cut(
        entry.raw!,
        { maxTokens, scope, kind: entry.message.kind },
        entry.message.artifactPath,
      );
      const message = Object.freeze({ ...entry.message, content: text, artifactPath });
      shortened.set(entry, { ...entry, message, tokens: tokens + MESSAGE_OVERHEAD_TOKENS });
    }
    room -= (shortened.get(entry) ?? entry).tokens;
  }
  return entries.map((entry) => shortened.get(entry) ?? entry);
}
