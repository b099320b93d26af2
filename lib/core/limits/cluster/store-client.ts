import type { LeaseRequest, LeaseResult, LeaseStore } from '../../model/lease-store.js';
import { withTimeout } from '../../util/promises.js';

/** A store that is silent for this long is down. */
const SILENCE_MS = 1000;
const PING_EVERY_MS = 500;

export const asksForSlots = ({ limit, partitionLimit }: LeaseRequest): boolean =>
  limit < Infinity || partitionLimit !== undefined;

/** Requests that were made at the same moment. They share one timeout, which costs more than a request does. */
interface Round {
  readonly pending: Set<(result: LeaseResult | undefined, cause?: string) => void>;
  readonly onAnswered: () => void;
}

/** One compartment's dealings with the store. Each is bounded in time and never rejects. */
export class StoreClient {
  isUp = true;
  private readonly unanswered = new Set<Promise<unknown>>();
  private round: Round | undefined;
  private pingTimer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly store: LeaseStore,
    private readonly compartment: string,
    private readonly onChange: (isUp: boolean, cause?: string) => void,
  ) {}

  /** Gives undefined if the store fails or stays silent, which makes it down. */
  ask(request: LeaseRequest): Promise<LeaseResult | undefined> {
    const { pending, onAnswered } = (this.round ??= this.beginRound());
    return new Promise((resolve) => {
      const settle = (result: LeaseResult | undefined, cause?: string): void => {
        if (!pending.delete(settle)) return result && this.giveBack(request, result);
        if (result === undefined) this.setUp(false, cause);
        if (pending.size === 0) onAnswered();
        resolve(result);
      };
      const fail = (error: unknown): void =>
        settle(undefined, String((error as Error | undefined)?.message ?? error));
      pending.add(settle);
      try {
        Promise.resolve(this.store.acquire(request)).then(settle, fail);
      } catch (error) {
        // Later, since the caller is in the middle of a change.
        queueMicrotask(() => fail(error));
      }
    });
  }

  /** Sends what nobody waits for. It is not tried again: a lease expires, and a cost might count twice. */
  tell(message: () => unknown): void {
    const done = (): boolean => this.unanswered.delete(sent);
    const sent: Promise<unknown> = (async () => message())().then(done, done);
    this.unanswered.add(sent);
  }

  /** Resolves when the store has heard everything, or has been silent for too long. */
  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.pingTimer);
    await withinSilence(Promise.all(this.unanswered));
  }

  private beginRound(): Round {
    const pending: Round['pending'] = new Set();
    let onAnswered!: () => void;
    queueMicrotask(() => (this.round = undefined));
    void withTimeout(new Promise<void>((resolve) => (onAnswered = resolve)), SILENCE_MS, () => {
      for (const settle of pending) settle(undefined, 'it did not answer in time');
    });
    return { pending, onAnswered };
  }

  private giveBack(request: LeaseRequest, late: LeaseResult): void {
    const { tokens } = request;
    if (!late.granted) return this.tell(() => late.withdraw?.());
    if (asksForSlots(request)) this.tell(() => late.release());
    if (tokens !== undefined) this.tell(() => late.addCost?.(-tokens.cost));
  }

  private setUp(isUp: boolean, cause?: string): void {
    if (this.isUp === isUp) return;
    this.isUp = isUp;
    if (!isUp) this.pingSoon();
    this.onChange(isUp, cause);
  }

  private pingSoon(): void {
    if (this.closed) return;
    const ping = async (): Promise<boolean> => (await this.store.ping(this.compartment), true);
    const judge = (answered: boolean | undefined): void => (answered ? this.setUp(true) : this.pingSoon());
    this.pingTimer = setTimeout(() => void withinSilence(ping()).then(judge), PING_EVERY_MS).unref();
  }
}

/** Gives undefined if the promise rejects or takes too long. */
function withinSilence<T>(promise: Promise<T>): Promise<T | undefined> {
  const answer = promise.catch(() => undefined);
  return withTimeout(answer, SILENCE_MS, () => undefined);
}
