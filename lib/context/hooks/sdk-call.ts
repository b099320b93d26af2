import type { AgentState, ContextWindow, Incoming } from '../agent/context-window.js';
import { totalTokens, type Entry, type Sourced } from '../agent/history.js';
import type { TokenUsage } from '../agent/spend.js';
import { digestOf } from '../digest.js';
import { resolveScope } from '../options.js';
import { paced } from '../pacing.js';
import type { HistoryCache } from './history-cache.js';
import type { PreparedRequest } from './message-format.js';
import { fromNativeJson, toNativeJson } from './native-json.js';
import type { OfferedHistory } from './offered-history.js';

/** One call to an SDK: the window that its steps share. */
export class SdkCall {
  /** What the SDK offered last. */
  history: OfferedHistory | undefined;
  /** The `agent.run` that it belongs to. */
  run: object | undefined;
  /** The model may still answer, or the call is suspended and has no snapshot yet. */
  isOpen = false;
  /** What the window held before the call. */
  private seed: readonly Entry[] | undefined;
  /** How much of `history` the window has taken. */
  private taken = 0;

  constructor(
    readonly window: ContextWindow,
    private readonly agent: AgentState,
    private readonly cache: HistoryCache,
    /** The key of an offered history that the window holds already, from a snapshot. */
    private readonly restoredKey?: string,
  ) {}

  get offeredKey(): string | undefined {
    return this.history?.key;
  }

  /** Brings the window up to `history`, and gives what to send. */
  async step(history: OfferedHistory, instructions = ''): Promise<Omit<PreparedRequest<object>, 'finish'>> {
    const { window } = this;
    await window.idle();
    if (window.ended) throw window.ended;
    this.seed ??= window.entries;
    const before = this.history;
    const goesOn = before !== undefined && history.startsWith(before);
    // A window that holds more than the SDK offered is nobody else's to find.
    const agentKey = this.seed.every(({ origin }) => origin === 'pin') ? await this.agentKey() : undefined;
    if (!goesOn) await this.start(history, agentKey);
    this.history = history;

    await window.add([...this.takeInstructions(instructions), ...this.untaken(history, goesOn)]);
    this.taken = history.messages.length;
    if (agentKey) this.cache.set(agentKey, history, window.entries, before);
    return this.request(window.entries);
  }

  /** The entry with the SDK's own form of it, which has what a provider wants back, such as signed reasoning. */
  withNative(entry: Entry): Sourced {
    if (entry.index === undefined) return entry;
    const { format } = this.history!;
    const plain = this.write(entry).map((message) => format.toPlain?.(message) ?? message);
    return { ...entry, native: { format: format.name, json: toNativeJson(plain) } };
  }

  /** For the first step, and for a step whose earlier messages somebody else has changed. */
  private async start(history: OfferedHistory, agentKey: string | undefined): Promise<void> {
    const scope = resolveScope(this.agent.settings.scope);
    const cached = agentKey === undefined ? undefined : await this.cache.find(agentKey, history, scope);
    const pinned = pinnedIndexes(history);
    this.taken = cached?.length ?? history.messages.findIndex(({ key }) => key === this.restoredKey) + 1;
    // The last question of the turn before is no longer pinned.
    this.window.entries = (cached?.entries ?? this.seed!).map((entry) =>
      entry.index === undefined
        ? entry
        : { ...entry, message: Object.freeze({ ...entry.message, pinned: pinned.has(entry.index) }) },
    );
  }

  /** Instructions may change at any step, and then replace the earlier ones. */
  private takeInstructions(content: string): Incoming[] {
    const { window } = this;
    const held = window.entries.find(({ origin }) => origin === 'instructions');
    if ((held?.message.content ?? '') === content) return [];
    window.entries = window.entries.filter((entry) => entry !== held);
    return content ? [{ message: { role: 'system', content }, origin: 'instructions' }] : [];
  }

  private untaken(history: OfferedHistory, goesOn: boolean): Incoming[] {
    const pinned = goesOn ? undefined : pinnedIndexes(history);
    return history.messages.slice(this.taken).map(({ message, isResult }, offset) => {
      const index = this.taken + offset;
      const result = goesOn ? 'new' : 'repeat';
      return {
        message: pinned?.has(index) ? { ...message, pinned: true } : message,
        index,
        ...(isResult && { result }),
      };
    });
  }

  private request(entries: readonly Entry[]): Omit<PreparedRequest<object>, 'finish'> {
    const sent = entries.filter(({ origin }) => origin !== 'instructions');
    const isOwnSystem = ({ message, index }: Entry): boolean =>
      message.role === 'system' && index === undefined;
    let isCharged = false;
    return {
      system: sent.filter(isOwnSystem).map(({ message }) => message.content),
      messages: sent.filter((entry) => !isOwnSystem(entry)).flatMap((entry) => this.write(entry)),
      charge: ({ inputTokens, outputTokens }: TokenUsage = {}) => {
        if (isCharged) return;
        isCharged = true;
        const usage = { inputTokens: inputTokens || totalTokens(entries), outputTokens: outputTokens || 0 };
        this.agent.spend.record(usage, entries);
      },
    };
  }

  private write({ message, index, native }: Entry): object[] {
    const { format, messages } = this.history!;
    if (index !== undefined) return messages[index]!.write(message.content);
    if (native?.format === format.name)
      return fromNativeJson(native.json).map((plain) => format.fromPlain?.(plain) ?? plain);
    // A provider refuses a result that names no call.
    const isUnaddressed = message.role === 'tool' && message.toolCallId === undefined;
    return format.write(isUnaddressed ? { ...message, role: 'user' } : message);
  }

  private agentKey(): Promise<string> {
    const { settings, pins } = this.agent;
    return paced(digestOf([settings, resolveScope(settings.scope), pins]));
  }
}

/** The system messages, and the user's first and last. */
function pinnedIndexes({ messages }: OfferedHistory): Set<number> {
  const roles = messages.map(({ message }) => message.role);
  const system = roles.flatMap((role, index) => (role === 'system' ? index : []));
  return new Set([...system, roles.indexOf('user'), roles.lastIndexOf('user')]);
}
