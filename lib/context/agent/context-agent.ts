import { AsyncLocalStorage } from 'node:async_hooks';
import { parseOptions } from '../../core/config/schema.js';
import { artifactTools, type ArtifactTools } from '../artifacts/artifact-tools.js';
import { maskHeaders } from '../credentials.js';
import { errorText, isError } from '../error-text.js';
import type { OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import { toText } from '../to-text.js';
import type { AgentSettings } from './agent-options.js';
import { ContextWindow } from './context-window.js';
import { transcript } from './history.js';
import { agentMessage, type AgentMessage } from './message.js';
import {
  parseReport,
  reportTooLong,
  type AgentReport,
  type ReportInput,
  type ReportRefusedError,
} from './report.js';
import { writeReport } from './write-report.js';

/** The calls that each `run` has made, so that its report tells of no other user's. */
const callsOfRuns = new AsyncLocalStorage<Map<ContextAgent, ContextWindow[]>>();

/** One agent's history, held to a budget of tokens. `ContextBulkhead.agent` makes it. */
export class ContextAgent {
  private readonly pins: AgentMessage[] = [];
  /** Holds what `pin` and `add` give. */
  private window: ContextWindow;
  /** What the getters read: `window`, or that of the agent's only call to an SDK. */
  private shown: ContextWindow;
  private hasServed = false;

  /** @internal */
  constructor(
    private readonly settings: AgentSettings,
    private readonly capper: OutputCapper,
  ) {
    this.shown = this.window = new ContextWindow(settings, capper);
    this.recordStart();
  }

  /** The label of its totals. */
  get name(): string {
    return this.settings.name;
  }

  /** The budget in tokens, with whatever `escalate` has granted. */
  get budgetTokens(): number {
    return this.shown.settings.budgetTokens;
  }

  /** What `messages` hold, in tokens. Never more than `budgetTokens`. */
  get tokens(): number {
    return this.shown.tokens;
  }

  /** The window to send to the model. */
  get messages(): Readonly<AgentMessage>[] {
    return this.shown.messages;
  }

  /** Adds a `system` message that is never evicted, such as the plan. Every call that the agent serves gets it. */
  async pin(content: string): Promise<void> {
    this.pins.push(parseOptions(agentMessage, { role: 'system', content, pinned: true }, 'message'));
    return this.add();
  }

  /**
   * Adds messages, caps those from tools, and makes room as `onOverflow` says.
   * Rejects with `OverBudgetError` if that ends the agent, and ever after.
   */
  async add(...messages: AgentMessage[]): Promise<void> {
    const parsed = messages.map((message) => parseOptions(agentMessage, message, 'message'));
    this.shown = this.window;
    return this.window.add([...this.pins, ...parsed]);
  }

  /** Checks a report's shape and size, and gives the copy that may cross. Rejects with `ReportRefusedError`. */
  async report(report: ReportInput): Promise<AgentReport> {
    const { usage } = this.capper;
    const { reportTokens } = this.settings;
    try {
      const checked = parseReport(report);
      const { tokens, fits } = await this.capper.measure(JSON.stringify(checked), reportTokens);
      if (!fits) throw reportTooLong(tokens, reportTokens);
      usage.record({ type: 'report', agent: this.name, status: checked.status, tokens });
      return checked;
    } catch (error) {
      const { code, reason } = error as ReportRefusedError;
      if (code === 'CONTEXT_REPORT_REFUSED')
        usage.record({ type: 'report-refused', agent: this.name, reason });
      throw error;
    }
  }

  /**
   * Runs the agent's task and gives its checked report. An agent that passes its budget gives its `over_budget`
   * report, and one that throws gives a `failed` report, so that neither takes the orchestrator down.
   */
  async run(task: (agent: ContextAgent) => Promise<ReportInput>): Promise<AgentReport> {
    const calls: ContextWindow[] = [];
    const endReport = (): AgentReport | undefined =>
      [this.window, ...calls].find(({ ended }) => ended)?.ended?.report;
    let report: ReportInput | undefined;
    try {
      report = await callsOfRuns.run(new Map(callsOfRuns.getStore()).set(this, calls), task, this);
      return endReport() ?? (await this.report(report));
    } catch (error) {
      const ended = endReport();
      if (ended) return ended;
      const windows = calls.length > 0 ? calls : [this.window];
      const history = await paced(transcript(windows.flatMap(({ entries }) => entries)));
      const refused = report === undefined ? '' : `## report: ${await paced(toText(report))}\n`;
      const finding = maskHeaders(await paced(toText(isError(error) ? error.message : error)));
      const details = `${history}${refused}## error: ${isError(error) ? errorText(error, { stacks: true }) : finding}\n`;
      return writeReport('failed', finding || 'The task threw.', details, this.settings, this.capper);
    }
  }

  /** Tools that read this agent's artifacts, in pages within its cap. */
  artifactTools(): ArtifactTools {
    const { scope, toolOutputTokens } = this.settings;
    return artifactTools(this.capper, { scope, maxTokens: toolOutputTokens });
  }

  /**
   * @internal Starts the history of one call to an SDK, and gives a function that adds to it and gives its messages.
   * The first call takes over what was added before it. The others start from the pins alone.
   */
  startCall(): (messages: AgentMessage[]) => Promise<Readonly<AgentMessage>[]> {
    const { settings, capper, pins } = this;
    let window = this.window;
    if (this.hasServed) {
      window = new ContextWindow(settings, capper);
      this.shown = this.window;
      this.recordStart();
    } else {
      this.hasServed = true;
      const pinned = window.entries.filter(({ message }) => pins.includes(message));
      this.window = new ContextWindow(settings, capper, pinned);
    }
    callsOfRuns.getStore()?.get(this)?.push(window);
    return async (messages) => {
      await window.add([...pins, ...messages]);
      return window.messages;
    };
  }

  private recordStart(): void {
    const { name: agent, budgetTokens } = this.settings;
    this.capper.usage.record({ type: 'agent-started', agent, budgetTokens });
  }
}
