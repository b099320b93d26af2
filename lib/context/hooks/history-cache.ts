import { LRUCache } from 'lru-cache';
import { totalTokens, type Entry } from '../agent/history.js';
import { artifactExists, type ArtifactStore } from '../artifacts/artifact-store.js';
import type { OfferedHistory } from './offered-history.js';

/**
 * The windows that the latest histories came to, so that the next turn of a chat does not summarise them again.
 * Only a call that offers the same history, word for word, can find one.
 */
export class HistoryCache {
  private readonly windows = new LRUCache<string, readonly Entry[]>({
    max: 1000,
    maxSize: 4_000_000,
    sizeCalculation: (entries) => Math.ceil(totalTokens(entries)) + 1,
  });

  constructor(private readonly store: ArtifactStore) {}

  /** `agentKey` stands for all else that shapes a window. The entry replaces that of the step `before`. */
  set(agentKey: string, history: OfferedHistory, entries: readonly Entry[], before?: OfferedHistory): void {
    this.windows.delete(agentKey + before?.key);
    this.windows.set(
      agentKey + history.key,
      entries.map((entry) => ({ ...entry, raw: undefined })),
    );
  }

  /** The window for the longest start of `history` that has one, and the length of that start. */
  async find(
    agentKey: string,
    history: OfferedHistory,
    scope: string | undefined,
  ): Promise<{ entries: readonly Entry[]; length: number } | undefined> {
    const last = history.messages.findLastIndex(({ key }) => this.windows.has(agentKey + key));
    if (last === -1) return undefined;
    const entries = this.windows.get(agentKey + history.messages[last]!.key)!;
    const paths = entries.flatMap(({ message }) => message.artifactPath ?? []);
    const found = await Promise.all(paths.map((path) => artifactExists(this.store, path, scope)));
    return found.every(Boolean) ? { entries, length: last + 1 } : undefined;
  }
}
