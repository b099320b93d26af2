import * as v from 'valibot';
import {
  callback,
  nonEmptyText,
  oneOf,
  optionsObject,
  parseOptions,
  wholeNumber,
} from '../core/config/schema.js';
import type { ArtifactStore } from './artifacts/artifact-store.js';
import type { Redact } from './redact.js';
import { OUTPUT_KINDS, type OutputKind } from './shorten/excerpt.js';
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
  /** Takes secrets out of every tool output, error, summary and snapshot. If it throws, nothing is shown or saved. */
  redact?: Redact;
}

/** The owner of an artifact, or a function that gives it for each call, from the tool's arguments. */
export type Scope<Args extends unknown[] = never[]> = string | ((...args: Args) => string | undefined);

/** Options for capping one tool's output. */
export interface CapOptions<Args extends unknown[] = never[]> {
  /** The cap, in tokens. At least 100. Default: `toolOutputTokens`. */
  maxTokens?: number;
  /** Labels the output in events and status. Default `(unnamed)`. */
  tool?: string;
  /** The owner of the artifact, such as a user or a conversation. Only tools with the same scope can read it. */
  scope?: Scope<Args>;
  /** How to shorten it. Default: JSON, a diff or HTML if it begins like one, and otherwise a log. */
  kind?: OutputKind;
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
  redact: v.optional(callback<Redact>()),
});

export const scopeOption = v.optional(
  v.custom<Scope>(
    (input) => typeof input === 'function' || (typeof input === 'string' && input !== ''),
    'must be a string that is not empty, or a function that gives one',
  ),
);
export const kindOption = v.optional(oneOf(...OUTPUT_KINDS));

const givenScope = v.optional(nonEmptyText);

/** The owner of what one call saves. `args` and `self` are those of the tool's call. */
export function resolveScope(
  scope: Scope | undefined,
  args: unknown[] = [],
  self?: unknown,
): string | undefined {
  if (typeof scope !== 'function') return scope;
  return parseOptions(givenScope, scope.apply(self, args as never[]), 'The result of options.scope');
}

export const scopedCapEntries = { maxTokens: v.optional(tokenCap), scope: scopeOption, kind: kindOption };
export const capEntries = { ...scopedCapEntries, tool: v.optional(v.string('must be a string')) };
export const capOptions = optionsObject(capEntries);
export const scopedCapOptions = optionsObject(scopedCapEntries);
