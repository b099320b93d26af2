import { UNNAMED_TOOL } from '../options.js';
import type { OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import type { AgentSettings } from './agent-options.js';
import { compact } from './compact.js';
import {
  measureMessage,
  MESSAGE_OVERHEAD_TOKENS,
  stepOf,
  totalTokens,
  transcript,
  type Entry,
} from './history.js';
import type { AgentMessage } from './message.js';
import { OverBudgetError } from './over-budget-error.js';
import { shareRoom } from './share-room.js';
import { writeReport } from './write-report.js';

/** One history, held to a budget of tokens. */
export class ContextWindow {
  ended: OverBudgetError | undefined;
  /** A copy, because `escalate` raises the budget of this window alone. */
  readonly settings: AgentSettings;
  private lastAdd: Promise<unknown> = Promise.resolve();

  constructor(
    settings: AgentSettings,
    private readonly capper: OutputCapper,
    public entries: readonly Entry[] = [],
  ) {
    this.settings = { ...settings };
  }

  get tokens(): number {
    return totalTokens(this.entries);
  }

  get messages(): Readonly<AgentMessage>[] {
    return this.entries.map((entry) => entry.message);
  }

  /** Takes messages that have been checked. A pinned one that it holds already is passed over. */
  add(messages: AgentMessage[]): Promise<void> {
    // One at a time and in order, or parallel tools would each count on the same free room.
    const done = this.lastAdd.then(() => this.append(messages));
    this.lastAdd = done.catch(() => {});
    return done;
  }

  private async append(messages: AgentMessage[]): Promise<void> {
    if (this.ended) throw this.ended;
    let entries = [...this.entries];
    let addedTokens = 0;
    for (const message of messages) {
      if (message.pinned && entries.some((entry) => entry.message === message)) continue;
      const entry = await this.toEntry(message, stepOf(message, entries));
      // The model has seen the earlier results, and they are no longer cut again.
      if (message.role === 'assistant') entries = entries.map((seen) => ({ ...seen, raw: undefined }));
      entries.push(entry);
      addedTokens += entry.tokens;
    }
    this.entries = totalTokens(entries) > this.settings.budgetTokens ? await this.overflow(entries) : entries;
    const { tokens } = this;
    const { name: agent, budgetTokens } = this.settings;
    this.capper.usage.record({ type: 'agent-tokens', agent, addedTokens, tokens, budgetTokens });
  }

  private async toEntry(message: AgentMessage, step: symbol): Promise<Entry> {
    if (message.role !== 'tool') {
      // A grant may make room for a message of any size, and then its count must be exact.
      const limit = this.settings.escalate ? undefined : this.settings.budgetTokens;
      return {
        message: Object.freeze(message),
        tokens: await measureMessage(message, this.capper, limit),
        step,
      };
    }
    const { name: agent, toolOutputTokens: maxTokens, scope } = this.settings;
    const cap = { agent, maxTokens, scope, tool: message.tool ?? UNNAMED_TOOL };
    const { text, tokens, artifactPath } = await this.capper.cap(message.content, cap);
    return {
      message: Object.freeze({ ...message, content: text, ...(artifactPath && { artifactPath }) }),
      tokens: tokens + MESSAGE_OVERHEAD_TOKENS,
      step,
      raw: message.content,
    };
  }

  /** Gives entries within the budget, or ends the agent. */
  private async overflow(overflowing: Entry[]): Promise<Entry[]> {
    const { name: agent, budgetTokens, onOverflow: policy, escalate } = this.settings;
    const tokens = totalTokens(overflowing);
    const record = (outcome: 'shortened' | 'summarized' | 'granted' | 'over_budget'): void =>
      this.capper.usage.record({ type: 'overflow', agent, policy, outcome, tokens, budgetTokens });

    const entries = await shareRoom(overflowing, this.settings, this.capper);
    const needed = totalTokens(entries);
    if (needed <= budgetTokens) {
      record('shortened');
      return entries;
    }
    let failure: ErrorOptions | undefined;
    try {
      if (policy === 'summarize') {
        const compacted = await compact(entries, this.settings, this.capper);
        record('summarized');
        return compacted;
      }
      const messages = entries.map((entry) => entry.message);
      const granted = await escalate?.({ agent, tokens: needed, budgetTokens, messages });
      if (Number.isFinite(granted) && budgetTokens + Math.floor(granted!) >= needed) {
        this.settings.budgetTokens += Math.floor(granted!);
        record('granted');
        return entries;
      }
    } catch (cause) {
      failure = { cause };
    }
    record('over_budget');
    const finding = `Stopped: needed ${needed} tokens, over the budget of ${budgetTokens}.`;
    const report = await writeReport(
      'over_budget',
      finding,
      await paced(transcript(entries)),
      this.settings,
      this.capper,
    );
    this.ended = new OverBudgetError(report, failure);
    throw this.ended;
  }
}
