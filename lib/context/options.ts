import * as v from 'valibot';
import { callback, nonEmptyText, optionsObject, wholeNumber } from '../core/config/schema.js';
import type { ArtifactStore } from './artifacts/artifact-store.js';
import type { CountTokens } from './token-meter.js';

/** Options of `ContextBulkhead`. */
export interface ContextBulkheadOptions {
  /** The cap on one tool output, in tokens. At least 100. Default 4,000. */
  toolOutputTokens?: number;
  /** The cap on an agent's report, in tokens of its JSON. At least 100. Default 300. */
  reportTokens?: number;
  /** Where whole outputs and old history go. Default: a `FileArtifactStore` in `.artifacts`. */
  artifacts?: ArtifactStore;
  /** Default: o200k_base from the package gpt-tokenizer, loaded on first use. */
  countTokens?: CountTokens;
}

/** Options for capping one tool's output. */
export interface CapOptions {
  /** The cap, in tokens. At least 100. Default: `toolOutputTokens`. */
  maxTokens?: number;
  /** Labels the output in events and status. Default `(unnamed)`. */
  tool?: string;
  /** The owner of the artifact, such as a user or a conversation. Only tools with the same scope can read it. */
  scope?: string;
}

export const UNNAMED_TOOL = '(unnamed)';

/** Below this there is no room for a notice, a path and some of the output. */
export const tokenCap = wholeNumber(100);

const isStore = (input: unknown): boolean => {
  const store = input as Partial<ArtifactStore> | null;
  return typeof store?.save === 'function' && typeof store.open === 'function';
};

export const contextOptions = optionsObject({
  toolOutputTokens: v.optional(tokenCap, 4000),
  reportTokens: v.optional(tokenCap, 300),
  artifacts: v.optional(
    v.custom<ArtifactStore>(
      isStore,
      'must be a store with save and open methods, such as a FileArtifactStore',
    ),
  ),
  countTokens: v.optional(callback<CountTokens>()),
});

export const scopedCapEntries = { maxTokens: v.optional(tokenCap), scope: v.optional(nonEmptyText) };
export const capEntries = { ...scopedCapEntries, tool: v.optional(v.string('must be a string')) };
export const capOptions = optionsObject(capEntries);
export const scopedCapOptions = optionsObject(scopedCapEntries);
