import type { RefusalReason, ReportStatus } from './agent/report.js';

/** What an agent does when its history passes its budget. */
export type OverflowPolicy = 'summarize' | 'drop' | 'escalate';

/** The limit on one window, or that on all of an agent's requests. */
export type AgentLimit = 'budgetTokens' | 'maxTotalTokens';

/** What came of passing a limit. */
export type OverflowOutcome = 'shortened' | 'summarized' | 'granted' | 'suspended' | 'over_budget';

/** What `ContextBulkhead.events` emits. Sizes are in tokens. */
export type ContextEvent =
  /** A tool's output or error was measured. `rawTokens` is an estimate when it is far over the cap. */
  | {
      type: 'tool-output';
      tool: string;
      agent?: string;
      rawTokens: number;
      tokens: number;
      truncated: boolean;
      artifactPath?: string;
    }
  /** An output or a history could not be saved. The cap or the budget still held. */
  | { type: 'save-failed'; error: unknown }
  | { type: 'agent-started'; agent: string; budgetTokens: number }
  /** Messages of `addedTokens` entered an agent's window, which now holds `tokens`. */
  | { type: 'agent-tokens'; agent: string; addedTokens: number; tokens: number; budgetTokens: number }
  /** One request to a model. `tools` has the part of its input that each tool's results took. */
  | {
      type: 'usage';
      agent: string;
      inputTokens: number;
      outputTokens: number;
      tools: { tool: string; tokens: number }[];
    }
  /** An agent passed `limit`. Its window needed `tokens`. */
  | {
      type: 'overflow';
      agent: string;
      limit: AgentLimit;
      policy: OverflowPolicy;
      outcome: OverflowOutcome;
      tokens: number;
      budgetTokens: number;
    }
  /** Agents of this name have now overflowed three times in ten minutes. */
  | { type: 'agent-strained'; agent: string }
  | { type: 'report'; agent: string; status: ReportStatus; tokens: number }
  | { type: 'report-refused'; agent: string; reason: RefusalReason };

/** Totals of one tool, since the start. */
export interface ToolStatus {
  calls: number;
  truncations: number;
  /** Tokens that the tool produced. */
  rawTokens: number;
  /** Tokens that passed the cap. */
  tokens: number;
  /** Tokens of its results, counted in every request that carried them. Absent until one has. */
  spentTokens?: number;
  /** Size before the cap: `p50` and `p95` of the last 1,000 calls, `max` of them all. */
  outputTokens: { p50: number; p95: number; max: number };
}

/** Totals of all agents with one name, since the start. */
export interface AgentStatus {
  started: number;
  /** Tokens added to their windows. */
  tokens: number;
  /** The input and output of their requests to a model. */
  spentTokens: number;
  /** The most that one window has held. */
  peakTokens: number;
  /** The budget of the one that was active last. */
  budgetTokens: number;
  overflows: number;
  /** How many ended with an `over_budget` report. */
  overBudget: number;
  /** The reports that crossed, by status. */
  reports: Record<ReportStatus, number>;
  reportsRefused: number;
}

/** Plain JSON. Beyond 100 tools or agents, further names are counted together as `(other)`. */
export interface ContextStatus {
  totals: { toolCalls: number; truncations: number; overflows: number; saveFailures: number };
  tools: Record<string, ToolStatus>;
  agents: Record<string, AgentStatus>;
  /** Agents that keep hitting their budget: three overflows or more in the last ten minutes. */
  strainedAgents: string[];
}
