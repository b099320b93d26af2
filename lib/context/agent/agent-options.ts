import * as v from 'valibot';
import type { Duration } from '../../core/model/duration.js';
import { callback, duration, oneOf, optionsObject, wholeNumber } from '../../core/config/schema.js';
import type { AgentLimit, OverflowPolicy } from '../context-events.js';
import { kindOption, scopeOption, tokenCap, type Scope } from '../options.js';
import type { OutputKind } from '../shorten/excerpt.js';
import type { AgentMessage } from './message.js';

type Summarize = (
  messages: AgentMessage[],
  options: { maxTokens: number; signal: AbortSignal },
) => string | Promise<string>;

type Escalate = (overflow: {
  agent: string;
  /** The limit that was passed, and that a grant raises. */
  limit: AgentLimit;
  /** What the history would hold. */
  tokens: number;
  budgetTokens: number;
  spentTokens: number;
  maxTotalTokens?: number;
  messages: AgentMessage[];
}) => number | 'suspend' | void | Promise<number | 'suspend' | void>;

type KindOfTool = (tool: string) => OutputKind | undefined;

/** Options of `ContextBulkhead.agent`. */
export interface AgentOptions {
  /** The most that the history may hold, in tokens. At least 100. Default 32,000. */
  budgetTokens?: number;
  /** What the agent may spend over all its requests, in tokens of input and output. Default: no limit. */
  maxTotalTokens?: number;
  /** Default `'summarize'`. */
  onOverflow?: OverflowPolicy;
  /** Sums up the messages that leave the window. Default: an excerpt of them, which needs no model. */
  summarize?: Summarize;
  /** How long each of the two attempts of `summarize` may take. Default `'60s'`. */
  summarizeTimeout?: Duration;
  /** Required by `'escalate'`. Returns how many more tokens the agent gets, `'suspend'`, or nothing to end it. */
  escalate?: Escalate;
  /** The cap on one tool result, in tokens. Default: that of the `ContextBulkhead`. */
  toolOutputTokens?: number;
  /** How to shorten tool results, or a function that gives it from a tool's name. Default: by how each begins. */
  kind?: OutputKind | KindOfTool;
  /** The owner of this agent's artifacts, or a function that gives the owner of the current request. */
  scope?: Scope<[]>;
}

/** Options of `ContextBulkhead.restore`. An agent option that is given wins over the snapshot's. */
export interface RestoreOptions extends AgentOptions {
  /** Raises the limit that the agent had passed, in tokens. Default 0. */
  grantTokens?: number;
}

const entries = {
  budgetTokens: v.optional(tokenCap, 32_000),
  maxTotalTokens: v.optional(wholeNumber(1)),
  onOverflow: v.optional(oneOf('summarize', 'drop', 'escalate'), 'summarize'),
  summarize: v.optional(callback<Summarize>()),
  summarizeTimeout: v.optional(duration(1), '60s'),
  escalate: v.optional(callback<Escalate>()),
  toolOutputTokens: v.optional(tokenCap),
  kind: v.optional(v.lazy((input) => (typeof input === 'function' ? callback<KindOfTool>() : kindOption))),
  scope: scopeOption,
};

export const agentOptions = v.pipe(
  optionsObject(entries),
  v.forward(
    v.check(
      ({ onOverflow, escalate }) => (onOverflow === 'escalate') === (escalate !== undefined),
      "must be 'escalate' together with an escalate function, or neither",
    ),
    ['onOverflow'],
  ),
);

export const restoreOptions = optionsObject({ ...entries, grantTokens: v.optional(wholeNumber(0), 0) });

export type AgentSettings = v.InferOutput<typeof agentOptions> & {
  name: string;
  toolOutputTokens: number;
  reportTokens: number;
};

/** The settings of one request, whose scope is known. */
export type ScopedSettings = Omit<AgentSettings, 'scope'> & { scope: string | undefined };
