import { RateLimitedLog } from '../core/util/log.js';
import { EventStream } from './event-stream.js';
import type { AgentStatus, ContextEvent, ContextStatus, ToolStatus } from './context-events.js';
import { isError } from './error-text.js';
import { clip, detached } from './text.js';

const MAX_NAMES = 100;
const NAME_CHARS = 100;
const OTHER = '(other)';
const RECENT_CALLS = 1000;
const STRAIN_OVERFLOWS = 3;
const STRAIN_WINDOW_MS = 600_000;

interface ToolUsage {
  totals: Omit<ToolStatus, 'outputTokens'>;
  recentSizes: number[];
  maxSize: number;
}

interface AgentUsage {
  totals: AgentStatus;
  lastOverflowsAt: number[];
}

/** Adds events up into a status of bounded size, and passes them on to listeners. */
export class Usage {
  readonly events = new EventStream<ContextEvent>();
  readonly log = new RateLimitedLog();
  private readonly totals = { toolCalls: 0, truncations: 0, overflows: 0, saveFailures: 0 };
  private readonly tools = new Map<string, ToolUsage>();
  private readonly agents = new Map<string, AgentUsage>();

  record(event: ContextEvent): void {
    let strained: string | undefined;
    if (event.type === 'tool-output') this.countOutput(event);
    else if (event.type === 'save-failed') this.countSaveFailure(event.error);
    else if (this.countAgentEvent(event)) strained = event.agent;
    if (!this.events.observed) return;
    this.events.emit(event);
    if (strained !== undefined) this.events.emit({ type: 'agent-strained', agent: strained });
  }

  status(): ContextStatus {
    const agents = [...this.agents];
    return {
      totals: { ...this.totals },
      tools: Object.fromEntries([...this.tools].map(([name, tool]) => [name, toolStatus(tool)])),
      agents: Object.fromEntries(agents.map(([name, agent]) => [name, structuredClone(agent.totals)])),
      strainedAgents: agents.filter(([, agent]) => isStrained(agent)).map(([name]) => name),
    };
  }

  countTruncation(tool: string): void {
    this.toolUsage(tool).totals.truncations++;
    this.totals.truncations++;
  }

  private countSaveFailure(error: unknown): void {
    this.totals.saveFailures++;
    // Not the error's own fields: Redis's errors hold the command, and so the text.
    this.log.write('error', 'An artifact could not be saved.', isError(error) ? error.message : undefined);
  }

  private toolUsage(tool: string): ToolUsage {
    return entryOf(this.tools, tool, () => ({
      totals: { calls: 0, truncations: 0, rawTokens: 0, tokens: 0 },
      recentSizes: [],
      maxSize: 0,
    }));
  }

  private countOutput({ tool, rawTokens, tokens, truncated }: ContextEvent & { type: 'tool-output' }): void {
    const usage = this.toolUsage(tool);
    usage.recentSizes[usage.totals.calls++ % RECENT_CALLS] = rawTokens;
    usage.maxSize = Math.max(usage.maxSize, rawTokens);
    usage.totals.rawTokens += rawTokens;
    usage.totals.tokens += tokens;
    this.totals.toolCalls++;
    if (truncated) this.countTruncation(tool);
  }

  /** Tells whether this event made the agent strained. */
  private countAgentEvent(event: Exclude<ContextEvent, { type: 'tool-output' | 'save-failed' }>): boolean {
    const usage = entryOf(this.agents, event.agent, () => ({
      totals: {
        started: 0,
        tokens: 0,
        spentTokens: 0,
        peakTokens: 0,
        budgetTokens: 0,
        overflows: 0,
        overBudget: 0,
        reports: { ok: 0, failed: 0, blocked: 0, over_budget: 0 },
        reportsRefused: 0,
      },
      lastOverflowsAt: [],
    }));
    const { totals } = usage;
    if ('budgetTokens' in event) totals.budgetTokens = event.budgetTokens;
    if (event.type === 'agent-started') totals.started++;
    if (event.type === 'report-refused') totals.reportsRefused++;
    if (event.type === 'report') totals.reports[event.status]++;
    if (event.type === 'usage') {
      totals.spentTokens += event.inputTokens + event.outputTokens;
      for (const { tool, tokens } of event.tools) {
        const ofTool = this.toolUsage(tool).totals;
        ofTool.spentTokens = (ofTool.spentTokens ?? 0) + tokens;
      }
    }
    if (event.type === 'agent-tokens') {
      totals.tokens += event.addedTokens;
      totals.peakTokens = Math.max(totals.peakTokens, event.tokens);
    }
    if (event.type !== 'overflow') return false;
    const wasStrained = isStrained(usage);
    usage.lastOverflowsAt = [...usage.lastOverflowsAt, Date.now()].slice(-STRAIN_OVERFLOWS);
    totals.overflows++;
    totals.overBudget += Number(event.outcome === 'over_budget');
    this.totals.overflows++;
    return !wasStrained && isStrained(usage);
  }
}

/** A model can invent names without end. */
function entryOf<Entry>(entries: Map<string, Entry>, name: string, create: () => Entry): Entry {
  const clipped = clip(name, NAME_CHARS);
  const key = entries.has(clipped) || entries.size < MAX_NAMES ? clipped : OTHER;
  if (!entries.has(key)) entries.set(detached(key), create());
  return entries.get(key)!;
}

function isStrained({ lastOverflowsAt }: AgentUsage): boolean {
  return lastOverflowsAt.length === STRAIN_OVERFLOWS && Date.now() - lastOverflowsAt[0]! < STRAIN_WINDOW_MS;
}

function toolStatus({ totals, recentSizes, maxSize }: ToolUsage): ToolStatus {
  const sorted = Float64Array.from(recentSizes).sort();
  const percentile = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return { ...totals, outputTokens: { p50: percentile(0.5), p95: percentile(0.95), max: maxSize } };
}
