import { AsyncLocalStorage } from 'node:async_hooks';
import type { OutputCapper } from '../output-capper.js';
import type { MessageFormat, ModelRequest, PreparedRequest } from './message-format.js';
import { OfferedHistory } from './offered-history.js';
import type { SdkCall } from './sdk-call.js';

/** The calls of each `agent.run` that the current task is inside, so that a report tells of no other user's. */
const runs = new AsyncLocalStorage<Map<SdkCalls, Set<SdkCall>>>();

/** Finds which of one agent's calls a request belongs to. Few SDKs say so themselves. */
export class SdkCalls {
  /** From then on, nobody can tell whose history the latest one is. */
  haveOverlapped = false;
  private latest: SdkCall | undefined;
  private started = 0;
  private preparing = 0;
  private running = 0;
  private readonly byCallObject = new WeakMap<object, SdkCall>();
  private readonly byLastMessage = new WeakMap<object, SdkCall>();

  constructor(
    private readonly capper: OutputCapper,
    private readonly start: (isFirst: boolean) => SdkCall,
  ) {}

  /** Runs a task, and tells it which calls it has made. */
  async run<Result>(task: (calls: () => SdkCall[]) => Promise<Result>): Promise<Result> {
    const run = new Set<SdkCall>();
    const calls = (): SdkCall[] => [...run].filter((call) => call.run === run);
    const outer = runs.getStore();
    if (this.running++ > 0 && !outer?.has(this)) this.haveOverlapped = true;
    try {
      return await runs.run(new Map(outer).set(this, run), task, calls);
    } finally {
      this.running--;
      for (const call of calls()) if (!call.window.suspension) call.isOpen = false;
    }
  }

  async prepare<Message extends object>(
    format: MessageFormat<Message>,
    { messages, instructions, call: callObject }: ModelRequest<Message>,
  ): Promise<PreparedRequest<Message>> {
    if (this.preparing++ > 0) this.haveOverlapped = true;
    try {
      const named = callObject && this.byCallObject.get(callObject);
      const likely = named ?? this.callThatSaw(messages);
      const history = await OfferedHistory.read(format, messages, likely?.history, this.capper);
      const call = named ?? this.callBefore(history, likely) ?? this.startCall(history);
      if (callObject) this.byCallObject.set(callObject, call);
      if (messages.length > 0) this.byLastMessage.set(messages.at(-1)!, call);
      const run = runs.getStore()?.get(this);
      call.run = run?.add(call);
      this.touch(call, true);
      try {
        const request = await call.step(history, instructions);
        return { ...request, finish: () => this.touch(call, false) } as PreparedRequest<Message>;
      } catch (error) {
        this.touch(call, call.window.suspension !== undefined);
        throw error;
      }
    } finally {
      this.preparing--;
    }
  }

  /** By the very objects, because two users may well send the same words. */
  private callThatSaw(messages: object[]): SdkCall | undefined {
    const last = messages.findLast(
      (message) => this.byLastMessage.get(message)?.history?.source.at(-1) === message,
    );
    return last && this.byLastMessage.get(last);
  }

  /** An SDK may copy its messages, as a checkpoint does. Then words decide, while there is only one call. */
  private callBefore(history: OfferedHistory, likely: SdkCall | undefined): SdkCall | undefined {
    const call = likely ?? (this.started === 1 ? this.latest : undefined);
    return call?.history && history.isNextStepOf(call.history) ? call : undefined;
  }

  private startCall(history: OfferedHistory): SdkCall {
    const { latest } = this;
    if (latest?.isOpen) {
      const isSameTask = latest.run !== undefined && latest.run === runs.getStore()?.get(this);
      const isSameChat = latest.history !== undefined && history.startsWith(latest.history);
      if (!isSameTask && !isSameChat) this.haveOverlapped = true;
    }
    return (this.latest = this.start(this.started++ === 0));
  }

  private touch(call: SdkCall, isOpen: boolean): void {
    call.isOpen = isOpen;
    if (call !== this.latest) this.haveOverlapped = true;
  }
}
