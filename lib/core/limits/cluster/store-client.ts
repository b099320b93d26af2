import type { LeaseRequest, LeaseResult, LeaseStore } from '../../model/lease-store.js';
import { withTimeout } from '../../util/promises.js';

/** A store that is silent for this long is down. */
const SILENCE_MS = 1000;
const PING_EVERY_MS = 500;

/** One compartment's dealings with the store. Each is bounded in time and never rejects. */
export class StoreClient {
  isUp = true;
  private readonly unanswered = new Set<Promise<unknown>>();
  private pingTimer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly store: LeaseStore,
    private readonly compartment: string,
    private readonly onChange: (isUp: boolean, cause?: string) => void,
  ) {}

  /** Gives undefined if the store fails or stays silent, which makes it down. */
  async ask(request: LeaseRequest): Promise<LeaseResult | undefined> {
    const attempt = (async () => this.store.acquire(request))();
    let cause = 'it did not answer in time';
    const result = await withinSilence(attempt, (error) => (cause = String(error?.message ?? error)));
    if (result !== undefined) return result;
    attempt.then((late) => this.giveBack(request, late)).catch(() => {});
    this.setUp(false, cause);
    return undefined;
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

  private giveBack({ tokens }: LeaseRequest, late: LeaseResult): void {
    this.tell(() => (late.granted ? late.release() : late.withdraw?.()));
    if (late.granted && tokens !== undefined) this.tell(() => late.addCost?.(-tokens.cost));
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
function withinSilence<T>(promise: Promise<T>, onError?: (error?: Error) => void): Promise<T | undefined> {
  const answer = promise.catch((error?: Error): undefined => {
    onError?.(error);
  });
  return withTimeout(answer, SILENCE_MS, () => undefined);
}
