import * as v from 'valibot';
import type { Duration } from '../../core/model/duration.js';
import { callback, duration, nonEmptyText, oneOf, optionsObject } from '../../core/config/schema.js';
import type { OverflowPolicy } from '../context-events.js';
import { tokenCap } from '../options.js';
import type { AgentMessage } from './message.js';

type Summarize = (
  messages: AgentMessage[],
  options: { maxTokens: number; signal: AbortSignal },
) => string | Promise<string>;

type Escalate = (overflow: {
  agent: string;
  /** What the history would hold. */
  tokens: number;
  budgetTokens: number;
  messages: AgentMessage[];
}) => number | void | Promise<number | void>;

/** Options of `ContextBulkhead.agent`. */
export interface AgentOptions {
  /** The most that the history may hold, in tokens. At least 100. Default 32,000. */
  budgetTokens?: number;
  /** Default `'summarize'`. */
  onOverflow?: OverflowPolicy;
  /** Sums up the messages that leave the window. Default: an excerpt of them, which needs no model. */
  summarize?: Summarize;
  /** How long each of the two attempts of `summarize` may take. Default `'60s'`. */
  summarizeTimeout?: Duration;
  /** Required by `'escalate'`. Returns how many more tokens the agent gets, or nothing to end it. */
  escalate?: Escalate;
  /** The cap on one tool result, in tokens. Default: that of the `ContextBulkhead`. */
  toolOutputTokens?: number;
  /** The owner of this agent's artifacts. */
  scope?: string;
}

export const agentOptions = v.pipe(
  optionsObject({
    budgetTokens: v.optional(tokenCap, 32_000),
    onOverflow: v.optional(oneOf('summarize', 'drop', 'escalate'), 'summarize'),
    summarize: v.optional(callback<Summarize>()),
    summarizeTimeout: v.optional(duration(1), '60s'),
    escalate: v.optional(callback<Escalate>()),
    toolOutputTokens: v.optional(tokenCap),
    scope: v.optional(nonEmptyText),
  }),
  v.forward(
    v.check(
      ({ onOverflow, escalate }) => (onOverflow === 'escalate') === (escalate !== undefined),
      "must be 'escalate' together with an escalate function, or neither",
    ),
    ['onOverflow'],
  ),
);

export type AgentSettings = v.InferOutput<typeof agentOptions> & {
  name: string;
  toolOutputTokens: number;
  reportTokens: number;
};
