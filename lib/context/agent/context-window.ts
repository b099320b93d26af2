import { parseOptions } from '../../core/config/schema.js';
import type { CappedResults } from '../capped-results.js';
import type { AgentLimit, OverflowOutcome } from '../context-events.js';
import { kindOption, resolveScope, UNNAMED_TOOL } from '../options.js';
import type { OutputCapper } from '../output-capper.js';
import type { AgentSettings, ScopedSettings } from './agent-options.js';
import { compact } from './compact.js';
import {
  measureMessage,
  MESSAGE_OVERHEAD_TOKENS,
  stepOf,
  totalTokens,
  unansweredSteps,
  type Entry,
  type Sourced,
} from './history.js';
import type { AgentMessage } from './message.js';
import { OverBudgetError } from './over-budget-error.js';
import { shareRoom } from './share-room.js';
import type { Spend } from './spend.js';
import { writeReport } from './write-report.js';

/** What all windows of one agent share. */
export interface AgentState {
  settings: AgentSettings;
  pins: AgentMessage[];
  spend: Spend;
  capper: OutputCapper;
  results: CappedResults;
}

/** A message that has been checked. The text of a tool's result has been redacted. */
export interface Incoming extends Sourced {
  /** Set on a result to cap. A `'repeat'` may have been capped before, in an earlier turn of a chat. */
  result?: 'new' | 'repeat';
}

/** One history, held to the agent's limits. */
export class ContextWindow {
  ended: OverBudgetError | undefined;
  /** Set by `'suspend'`. Its entries include the step that did not fit. */
  suspension: { limit: AgentLimit; entries: readonly Entry[] } | undefined;
  /** A copy, because `escalate` raises the budget of this window alone. */
  readonly settings: ScopedSettings;
  private lastAdd: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly agent: AgentState,
    public entries: readonly Entry[] = [],
  ) {
    this.settings = { ...agent.settings, scope: undefined };
  }

  get tokens(): number {
    return totalTokens(this.entries);
  }

  get messages(): Readonly<AgentMessage>[] {
    return this.entries.map((entry) => entry.message);
  }

  /** Adds the pins that it lacks, and `messages`. */
  async add(messages: Incoming[]): Promise<void> {
    const { pins, settings } = this.agent;
    const scope = resolveScope(settings.scope);
    const pinsNow = [...pins];
    // One at a time and in order, or parallel tools would each count on the same free room.
    const done = this.lastAdd.then(() => {
      this.settings.scope = scope;
      return this.ended ? this.addAfterEnd(messages) : this.append(pinsNow, messages);
    });
    this.lastAdd = done.catch(() => {});
    // A snapshot that is taken on the rejection must hold the results that were queued behind it.
    await done.catch((error: unknown) => this.idle().then(() => Promise.reject(error)));
  }

  /** Resolves once all that has been added so far is in. */
  idle(): Promise<unknown> {
    return this.lastAdd;
  }

  private async append(pins: AgentMessage[], messages: Incoming[]): Promise<void> {
    const held = this.entries.filter(({ origin }) => origin === 'pin').length;
    const newPins = pins.slice(held).map((message): Incoming => ({ message, origin: 'pin' }));
    const entries = await this.extended(this.entries, [...newPins, ...messages]);
    const addedTokens = totalTokens(entries) - this.tokens;
    this.entries = await this.withinLimits(entries);
    const { tokens } = this;
    const { name: agent, budgetTokens } = this.settings;
    this.agent.capper.usage.record({ type: 'agent-tokens', agent, addedTokens, tokens, budgetTokens });
  }

  /** A suspended agent still takes the results of tools that were running, so that they need not run again. */
  private async addAfterEnd(messages: Incoming[]): Promise<never> {
    const { suspension } = this;
    if (suspension && messages.some(({ result }) => result))
      suspension.entries = await this.extended(suspension.entries, messages);
    throw this.ended;
  }

  private async extended(before: readonly Entry[], messages: Incoming[]): Promise<Entry[]> {
    let entries = [...before];
    for (const incoming of messages) {
      const entry = await this.toEntry(incoming, stepOf(incoming.message, entries));
      // The model has seen the earlier results, and they are no longer cut again.
      if (entry.message.role === 'assistant')
        entries = entries.map((seen) => (seen.raw === undefined ? seen : { ...seen, raw: undefined }));
      entries.push(entry);
    }
    return entries;
  }

  private async toEntry({ result, ...sourced }: Incoming, step: symbol): Promise<Entry> {
    const { message } = sourced;
    const { name: agent, toolOutputTokens: maxTokens, scope, escalate, budgetTokens } = this.settings;
    if (!result) {
      // A grant may make room for a message of any size, and then its count must be exact.
      const tokens = await measureMessage(message, this.agent.capper, escalate ? undefined : budgetTokens);
      return { ...sourced, message: Object.freeze(message), tokens, step };
    }
    const { tool = UNNAMED_TOOL, toolCallId, content, kind = this.kindOf(tool) } = message;
    const { text, tokens, artifactPath } = await this.agent.results.cap(
      content,
      { agent, maxTokens, scope, tool, kind },
      { toolCallId, mayRepeat: result === 'repeat' },
    );
    const capped = {
      ...message,
      content: text,
      ...(kind && { kind }),
      ...(artifactPath && { artifactPath }),
    };
    return {
      ...sourced,
      message: Object.freeze(capped),
      tokens: tokens + MESSAGE_OVERHEAD_TOKENS,
      step,
      raw: content,
    };
  }

  private kindOf(tool: string): AgentMessage['kind'] {
    const { kind } = this.settings;
    return typeof kind === 'function' ? parseOptions(kindOption, kind(tool), 'The result of kind') : kind;
  }

  /** Gives entries within the budget, or ends the agent. */
  private async withinLimits(added: Entry[]): Promise<Entry[]> {
    const { settings } = this;
    const { capper, spend } = this.agent;
    const tokens = totalTokens(added);
    const overflows = tokens > settings.budgetTokens;
    const entries = overflows ? await shareRoom(added, settings, capper) : added;
    // No request can follow while results are awaited, and a snapshot is better for holding them.
    if (spend.isOverLimit && !unansweredSteps(entries).includes(entries.at(-1)?.step as symbol))
      await this.escalate('maxTotalTokens', entries, tokens);
    if (!overflows) return entries;

    if (totalTokens(entries) <= settings.budgetTokens) {
      this.record('budgetTokens', 'shortened', tokens);
    } else if (settings.onOverflow === 'summarize') {
      const compacted = await compact(entries, settings, capper).catch((cause: unknown) =>
        this.end('budgetTokens', 'over_budget', entries, tokens, { cause }),
      );
      this.record('budgetTokens', 'summarized', tokens);
      return compacted;
    } else {
      await this.escalate('budgetTokens', entries, tokens);
    }
    return entries;
  }

  /** Returns if the hook grants enough, and otherwise ends the agent. */
  private async escalate(limit: AgentLimit, entries: Entry[], tokens: number): Promise<void> {
    const { name: agent, budgetTokens, escalate } = this.settings;
    const { spend } = this.agent;
    const needed = totalTokens(entries);
    const messages = entries.map((entry) => entry.message);
    const spent = { spentTokens: spend.tokens, maxTotalTokens: spend.limit };
    let answer;
    try {
      answer = await escalate?.({ agent, limit, tokens: needed, budgetTokens, ...spent, messages });
    } catch (cause) {
      return this.end(limit, 'over_budget', entries, tokens, { cause });
    }
    if (answer === 'suspend') return this.end(limit, 'suspended', entries, tokens);
    const granted = Number.isFinite(answer) ? Math.floor(answer as number) : 0;
    const missing = limit === 'budgetTokens' ? needed - budgetTokens : spend.tokens - spend.limit!;
    if (granted < missing) return this.end(limit, 'over_budget', entries, tokens);
    this.record(limit, 'granted', tokens);
    if (limit === 'budgetTokens') this.settings.budgetTokens += granted;
    else spend.limit! += granted;
  }

  private async end(
    limit: AgentLimit,
    outcome: 'suspended' | 'over_budget',
    entries: Entry[],
    tokens: number,
    failure?: ErrorOptions,
  ): Promise<never> {
    const { capper, spend } = this.agent;
    this.record(limit, outcome, tokens);
    const cause =
      limit === 'budgetTokens'
        ? `needed ${totalTokens(entries)} tokens, over the budget of ${this.settings.budgetTokens}.`
        : `spent ${spend.tokens} tokens, over the limit of ${spend.limit}.`;
    const ending =
      outcome === 'suspended'
        ? { status: 'blocked' as const, finding: `Suspended: ${cause}` }
        : { status: 'over_budget' as const, finding: `Stopped: ${cause}` };
    const report = await writeReport({ ...ending, history: entries }, this.settings, capper);
    if (outcome === 'suspended') this.suspension = { limit, entries };
    this.ended = new OverBudgetError(report, failure);
    throw this.ended;
  }

  private record(limit: AgentLimit, outcome: OverflowOutcome, tokens: number): void {
    const { name: agent, budgetTokens, onOverflow: policy } = this.settings;
    this.agent.capper.usage.record({ type: 'overflow', agent, limit, policy, outcome, tokens, budgetTokens });
  }
}
