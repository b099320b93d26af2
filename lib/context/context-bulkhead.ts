import type { Observable } from 'rxjs';
import { nonEmptyText, parseOptions } from '../core/config/schema.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import {
  agentOptions,
  restoreOptions,
  type AgentOptions,
  type RestoreOptions,
} from './agent/agent-options.js';
import { ContextAgent } from './agent/context-agent.js';
import { readSnapshot, type AgentSnapshot } from './agent/snapshot.js';
import { artifactTools, type ArtifactTools } from './artifacts/artifact-tools.js';
import { FileArtifactStore } from './artifacts/file-artifact-store.js';
import { CappedResults } from './capped-results.js';
import type { ContextEvent, ContextStatus } from './context-events.js';
import { isGraphCommand, type GraphCommand } from './control-flow.js';
import { HistoryCache } from './hooks/history-cache.js';
import { o200kMeter } from './o200k.js';
import {
  capOptions,
  contextOptions,
  resolveScope,
  scopedCapOptions,
  UNNAMED_TOOL,
  type CapOptions,
  type ContextBulkheadOptions,
} from './options.js';
import { OutputCapper, type Cap, type CappedOutput } from './output-capper.js';
import { TokenMeter } from './token-meter.js';
import { Usage } from './usage.js';

/** Nothing for `any`, so that such a tool still gives a string. */
type CommandIn<Result> = unknown extends Result ? never : Extract<Result, GraphCommand>;

/** Keeps one tool or one agent from filling a model's context window. What does not fit is saved, not lost. */
export class ContextBulkhead {
  /** Every output, overflow and report. Nothing is emitted while nobody listens. */
  readonly events: Observable<ContextEvent>;
  /** @internal */
  readonly capper: OutputCapper;
  /** @internal */
  readonly results: CappedResults;
  private readonly histories: HistoryCache;
  private readonly toolOutputTokens: number;
  private readonly reportTokens: number;

  constructor(options: ContextBulkheadOptions = {}) {
    const { artifacts, countTokens, redact, toolOutputTokens, reportTokens } = parseOptions(
      contextOptions,
      options,
      '',
    );
    const meter = countTokens && Promise.resolve(new TokenMeter(countTokens, false));
    const usage = new Usage();
    this.capper = new OutputCapper(
      artifacts ?? new FileArtifactStore(),
      () => meter ?? o200kMeter(),
      usage,
      redact,
    );
    this.results = new CappedResults(this.capper);
    this.histories = new HistoryCache(this.capper.store);
    this.events = usage.events.observable;
    this.toolOutputTokens = toolOutputTokens;
    this.reportTokens = reportTokens;
  }

  /**
   * Holds a tool's output to a cap. Text within it comes back unchanged; longer text is saved whole, and shortened
   * to what matters most. `raw` may also be bytes, an error, or any value that JSON can hold.
   */
  async capToolOutput(raw: unknown, options: CapOptions = {}): Promise<CappedOutput> {
    return this.capper.cap(raw, this.capFrom(parseOptions(capOptions, options, 'capToolOutput')));
  }

  /**
   * Wraps a tool's function, so that it gives capped text, and the message of an error it throws is capped too.
   * LangGraph's `Command` passes as it is.
   */
  capTool<Args extends unknown[], Result = unknown>(
    execute: (...args: Args) => Result,
    options: CapOptions<NoInfer<Args>> = {},
  ): (...args: Args) => Promise<string | CommandIn<Awaited<Result>>> {
    const parsed = { tool: execute.name || undefined, ...parseOptions(capOptions, options, 'capTool') };
    return async (...args) => {
      const cap = this.capFrom(parsed, args);
      const result = await this.capper.attempt(() => execute(...args), cap);
      if (isGraphCommand(result)) return result as CommandIn<Awaited<Result>>;
      return (await this.capper.cap(result, cap)).text;
    };
  }

  /** Tools with which a model reads and searches the artifacts of one scope, a page within the cap at a time. */
  artifactTools(options: Omit<CapOptions, 'tool'> = {}): ArtifactTools {
    const parsed = parseOptions(scopedCapOptions, options, 'artifactTools');
    return artifactTools(this.capper, (args) => this.capFrom(parsed, args));
  }

  /** Starts a new history with a budget of its own. `name` labels its totals. */
  agent(name: string, options: AgentOptions = {}): ContextAgent {
    parseOptions(nonEmptyText, name, "An agent's name");
    const parsed = parseOptions(agentOptions, options, `agent(${name})`);
    const toolOutputTokens = parsed.toolOutputTokens ?? this.toolOutputTokens;
    return new ContextAgent(
      { ...parsed, name, toolOutputTokens, reportTokens: this.reportTokens },
      this.capper,
      this.results,
      this.histories,
    );
  }

  /**
   * Makes an agent from `agent.snapshot()`, in any process that shares the artifact store. Its first call goes on from
   * that history. Give again the options that are functions; without `escalate`, it is suspended at its next limit.
   */
  async restore(snapshot: AgentSnapshot, options: RestoreOptions = {}): Promise<ContextAgent> {
    const saved = readSnapshot(snapshot);
    const { grantTokens } = parseOptions(restoreOptions, options, 'restore');
    const given = Object.entries(options).filter(
      ([key, value]) => key !== 'grantTokens' && value !== undefined,
    );
    const merged: AgentOptions = { ...saved.options, ...Object.fromEntries(given) };
    if (resolveScope(merged.scope) !== saved.options.scope)
      throw new BulkheadConfigError(
        'restore.scope is not the scope of the snapshot, which owns its artifacts.',
      );
    if (merged.onOverflow === 'escalate') merged.escalate ??= () => 'suspend';
    const limit = saved.passed ?? 'budgetTokens';
    merged[limit] = Number(merged[limit]) + grantTokens;
    const agent = this.agent(saved.name, merged);
    await agent.load(saved);
    return agent;
  }

  /** Counts the tokens of `text` as the caps do, without holding the event loop. */
  async countTokens(text: string): Promise<number> {
    return (await this.capper.measure(text)).tokens;
  }

  /** Totals and output sizes for each tool and each agent. */
  status(): ContextStatus {
    return this.capper.usage.status();
  }

  /** @internal Fills in the defaults of options that have been checked, for one call of a tool. */
  capFrom(
    { maxTokens = this.toolOutputTokens, tool = UNNAMED_TOOL, scope, kind }: CapOptions,
    args?: unknown[],
    self?: unknown,
  ): Cap {
    return { maxTokens, tool, kind, scope: resolveScope(scope, args, self) };
  }
}
