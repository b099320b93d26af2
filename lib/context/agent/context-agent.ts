import * as v from 'valibot';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { numeric, parseOptions } from '../../core/config/schema.js';
import { artifactExists } from '../artifacts/artifact-store.js';
import { artifactTools, type ArtifactTools } from '../artifacts/artifact-tools.js';
import type { CappedResults } from '../capped-results.js';
import { isControlFlow } from '../control-flow.js';
import type { HistoryCache } from '../hooks/history-cache.js';
import type { MessageFormat, ModelRequest, PreparedRequest } from '../hooks/message-format.js';
import { SdkCall } from '../hooks/sdk-call.js';
import { SdkCalls } from '../hooks/sdk-calls.js';
import { resolveScope } from '../options.js';
import type { OutputCapper } from '../output-capper.js';
import type { AgentSettings } from './agent-options.js';
import { ContextWindow, type AgentState, type Incoming } from './context-window.js';
import { failedReport } from './failed-report.js';
import { agentMessage, type AgentMessage } from './message.js';
import {
  noSuchArtifact,
  parseReport,
  reportTooLong,
  type AgentReport,
  type ReportInput,
  type ReportRefusedError,
} from './report.js';
import { writeSnapshot, type AgentSnapshot, type SavedAgent } from './snapshot.js';
import { Spend, type TokenUsage } from './spend.js';

const tokenCount = v.optional(
  numeric((value) => Number.isFinite(value) && value >= 0, 'must be a number of 0 or more'),
);
// Other fields are allowed, so that an SDK's own usage object can be passed.
const tokenUsage = v.pipe(
  v.object({ inputTokens: tokenCount, outputTokens: tokenCount }, 'must be an object'),
  v.check(
    (usage) => 'inputTokens' in usage || 'outputTokens' in usage,
    'must have inputTokens or outputTokens',
  ),
);

/** One agent's history, held to a budget of tokens. `ContextBulkhead.agent` makes it. */
export class ContextAgent {
  private readonly state: AgentState;
  private readonly calls: SdkCalls;
  /** Holds what `pin` and `add` give. */
  private window: ContextWindow;
  /** What the getters read: `window`, or that of the agent's only call to an SDK. */
  private shown: ContextWindow;
  /** Undefined if `add` was used after it. */
  private lastCall: SdkCall | undefined;
  private restoredKey: string | undefined;

  /** @internal */
  constructor(
    settings: AgentSettings,
    private readonly capper: OutputCapper,
    results: CappedResults,
    private readonly histories: HistoryCache,
  ) {
    const spend = new Spend(settings.name, settings.maxTotalTokens, capper.usage);
    this.state = { settings, pins: [], spend, capper, results };
    this.calls = new SdkCalls(capper, (isFirst) => this.startCall(isFirst));
    this.shown = this.window = new ContextWindow(this.state);
    this.recordStart();
  }

  /** The label of its totals. */
  get name(): string {
    return this.state.settings.name;
  }

  /** The budget in tokens, with whatever `escalate` has granted. */
  get budgetTokens(): number {
    return this.shown.settings.budgetTokens;
  }

  /** What `messages` hold, in tokens. Never more than `budgetTokens`. */
  get tokens(): number {
    return this.shown.tokens;
  }

  /** The input and output of all its requests, in tokens. */
  get spentTokens(): number {
    return this.state.spend.tokens;
  }

  /** The window to send to the model. */
  get messages(): Readonly<AgentMessage>[] {
    return this.shown.messages;
  }

  /** Adds a `system` message that is never evicted, such as the plan. Every call that the agent serves gets it. */
  async pin(content: string): Promise<void> {
    this.state.pins.push(parseOptions(agentMessage, { role: 'system', content, pinned: true }, 'message'));
    this.shown = this.window;
    return this.window.add([]);
  }

  /**
   * Adds messages, caps those from tools, and makes room as `onOverflow` says.
   * Rejects with `OverBudgetError` if that ends or suspends the agent, and ever after.
   */
  async add(...messages: AgentMessage[]): Promise<void> {
    const incoming = messages.map((given): Incoming => {
      const message = parseOptions(agentMessage, given, 'message');
      if (message.role !== 'tool') return { message };
      return { message: { ...message, content: this.capper.redact(message.content) }, result: 'new' };
    });
    this.shown = this.window;
    this.lastCall = undefined;
    return this.window.add(incoming);
  }

  /** Counts one request towards `maxTotalTokens`, which the next `add` checks. The SDK hooks do this themselves. */
  recordUsage(usage: TokenUsage): void {
    this.state.spend.record(parseOptions(tokenUsage, usage, 'usage'), this.shown.entries);
  }

  /** Saves a text in the agent's scope, redacted, and gives a path that a report may carry. Rejects if it cannot. */
  async saveArtifact(text: string): Promise<string> {
    const { capper } = this;
    const redacted = capper.redact(parseOptions(v.string('must be a string'), text, "saveArtifact's text"));
    return capper.store.save(redacted, { scope: this.scope }).catch((error: unknown) => {
      capper.usage.record({ type: 'save-failed', error });
      throw error;
    });
  }

  /** Checks a report's shape, size and path, and gives the copy that may cross. Rejects with `ReportRefusedError`. */
  async report(report: ReportInput): Promise<AgentReport> {
    const { capper } = this;
    const { reportTokens } = this.state.settings;
    try {
      const checked = parseReport(report);
      const { status, artifactPath } = checked;
      checked.keyFinding = capper.redact(checked.keyFinding);
      const { tokens, fits } = await capper.measure(JSON.stringify(checked), reportTokens);
      if (!fits) throw reportTooLong(tokens, reportTokens);
      if (artifactPath && !(await artifactExists(capper.store, artifactPath, this.scope)))
        throw noSuchArtifact();
      capper.usage.record({ type: 'report', agent: this.name, status, tokens });
      return checked;
    } catch (error) {
      const { code, reason } = error as ReportRefusedError;
      if (code === 'CONTEXT_REPORT_REFUSED')
        capper.usage.record({ type: 'report-refused', agent: this.name, reason });
      throw error;
    }
  }

  /**
   * Runs the agent's task and gives its checked report. An agent that passes a limit gives its `over_budget` or
   * `blocked` report, and one that throws gives a `failed` report, so that neither takes the orchestrator down.
   * An abort, the reason of `signal` and LangGraph's `interrupt()` are thrown on.
   */
  async run(
    task: (agent: ContextAgent) => Promise<ReportInput>,
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<AgentReport> {
    return this.calls.run(async (callsOfRun) => {
      const windows = (): ContextWindow[] => callsOfRun().map(({ window }) => window);
      const endReport = (): AgentReport | undefined =>
        [this.window, ...windows()].find(({ ended }) => ended)?.ended?.report;
      let report: ReportInput | undefined;
      try {
        if (!this.window.ended) report = await task(this);
        return endReport() ?? (await this.report(report!));
      } catch (error) {
        const ended = endReport();
        if (ended) return ended;
        if (signal?.aborted || isControlFlow(error)) throw error;
        const history = (windows().length > 0 ? windows() : [this.window]).flatMap(({ entries }) => entries);
        const settings = { ...this.state.settings, scope: this.scope };
        return failedReport({ error, refused: report, history }, settings, this.capper);
      }
    });
  }

  /** Tools that read this agent's artifacts, in pages within its cap. */
  artifactTools(): ArtifactTools {
    const { name: agent, toolOutputTokens: maxTokens } = this.state.settings;
    return artifactTools(this.capper, () => ({ agent, maxTokens, scope: this.scope }));
  }

  /**
   * The agent as plain JSON, redacted, for `ContextBulkhead.restore`. It holds the history of the latest call, with
   * the step that suspended it. Throws after calls that overlapped.
   */
  snapshot(): AgentSnapshot {
    if (this.calls.haveOverlapped) {
      throw new BulkheadConfigError(
        `Agent ${this.name} has served calls that overlapped, so a snapshot could hold another call's history. Make an agent for each call that may be suspended.`,
      );
    }
    const { lastCall: call, state } = this;
    const { settings, suspension, entries } = call?.window ?? this.window;
    const { name, reportTokens: _, summarize: __, escalate: ___, kind, ...options } = settings;
    const history = (suspension?.entries ?? entries).filter(({ origin }) => origin !== 'instructions');
    const saved: SavedAgent = {
      name,
      options: {
        ...options,
        maxTotalTokens: state.spend.limit,
        kind: typeof kind === 'string' ? kind : undefined,
        scope: typeof state.settings.scope === 'string' ? state.settings.scope : settings.scope,
      },
      spentTokens: state.spend.tokens,
      passed: suspension?.limit,
      history: call ? history.map((entry) => call.withNative(entry)) : history,
      offeredKey: call ? call.offeredKey : this.restoredKey,
    };
    const snapshot = writeSnapshot(saved, this.capper);
    if (call) call.isOpen = false;
    return snapshot;
  }

  /** @internal Takes over a snapshot's history. If the limits are still too low, the agent ends or is suspended. */
  async load({ history, spentTokens, offeredKey }: SavedAgent): Promise<void> {
    const { pins, spend } = this.state;
    pins.push(...history.filter(({ origin }) => origin === 'pin').map(({ message }) => message));
    spend.tokens = spentTokens;
    this.restoredKey = offeredKey;
    await this.window.add(history.filter(({ origin }) => origin !== 'pin')).catch((error: unknown) => {
      if (error !== this.window.ended) throw error;
    });
  }

  /** @internal What every SDK hook does before a request to the model. */
  prepare<Message extends object>(
    format: MessageFormat<Message>,
    request: ModelRequest<Message>,
  ): Promise<PreparedRequest<Message>> {
    return this.calls.prepare(format, request);
  }

  private get scope(): string | undefined {
    return resolveScope(this.state.settings.scope);
  }

  /** The first call takes over what was added before it. The others start from the pins alone. */
  private startCall(isFirst: boolean): SdkCall {
    const { state, histories, window } = this;
    if (isFirst) {
      const pins = window.entries.filter(({ origin }) => origin === 'pin');
      this.window = new ContextWindow(state, pins);
      return (this.lastCall = new SdkCall(window, state, histories, this.restoredKey));
    }
    this.shown = window;
    this.recordStart();
    return (this.lastCall = new SdkCall(new ContextWindow(state), state, histories));
  }

  private recordStart(): void {
    const { name: agent, budgetTokens } = this.state.settings;
    this.capper.usage.record({ type: 'agent-started', agent, budgetTokens });
  }
}
