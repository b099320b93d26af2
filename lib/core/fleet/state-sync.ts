import { setTimeout as sleep } from 'node:timers/promises';
import { FLEET_STORE_TIMEOUT_MS, type FleetConnection, type FleetSnapshot } from '../model/fleet-store.js';
import { now } from '../util/clock.js';
import { withTimeout } from '../util/promises.js';
import { FleetState } from './fleet-state.js';

const MAX_ATTEMPTS = 50;
const BACKOFF_STEP_MS = 10;

/** Gives the state to store, or the same object for no change. It runs again if another process wrote first. */
export type Change = (state: FleetState, time: number) => FleetState;

interface Listener {
  onState(): void;
  /** With no error, it is back. */
  onStoreChanged(error: Error | undefined): void;
}

/** Keeps this process's copy of the fleet's state and the stored one equal, and writes back what the store has lost. */
export class StateSync {
  state = new FleetState();
  /** Set while the store is down. */
  error: Error | undefined;
  private stored = { revision: '', state: this.state };
  /** Saves parsing what this process has just written. */
  private written: { text: string; state: FleetState } | undefined;
  private clockOffset = -Infinity;
  private lastTask: Promise<unknown> = Promise.resolve();
  private nextRefresh: Promise<void> | undefined;

  constructor(
    private readonly store: FleetConnection,
    private readonly listener: Listener,
  ) {}

  /** The store's clock. It runs on while the store is down. */
  get time(): number {
    return now() + this.clockOffset;
  }

  /** Callers share a read that has not begun. */
  refresh(): Promise<void> {
    return (this.nextRefresh ??= this.enqueue(
      (state) => state,
      () => (this.nextRefresh = undefined),
    ));
  }

  update(change: Change): Promise<void> {
    return this.enqueue(change);
  }

  private enqueue(change: Change, onStart?: () => void): Promise<void> {
    const errorBefore = this.error;
    const task = this.lastTask.then(() => {
      onStart?.();
      // Tasks that waited behind a failure share it, or each would wait for a timeout of its own.
      if (this.error !== undefined && this.error !== errorBefore) throw this.error;
      return this.run(change);
    });
    this.lastTask = task.catch(() => {});
    return task;
  }

  private async run(change: Change): Promise<void> {
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const snapshot = await this.read();
      this.adopt(this.stored.state.merge(this.state));
      const next = change(this.state, snapshot.time);
      if (next === this.stored.state || (await this.write(next, snapshot))) {
        this.setError(undefined);
        return this.adopt(next);
      }
      await sleep(Math.random() * attempt * BACKOFF_STEP_MS);
    }
    throw unavailable(new Error(`Other processes wrote first ${MAX_ATTEMPTS} times in a row. Try again.`));
  }

  private async read(): Promise<FleetSnapshot> {
    const sentAt = now();
    const snapshot = await this.guard(() => this.store.read(this.stored.revision));
    const { time, revision, text } = snapshot;
    // The offset moves only if this answer proves it wrong, so that jitter never brings back what has just expired.
    this.clockOffset = Math.min(Math.max(this.clockOffset, time - now()), time - sentAt + 1);
    if (revision === this.stored.revision) return snapshot;
    try {
      this.stored = { revision, state: revision === '' ? new FleetState() : this.parse(text!) };
    } catch (cause) {
      throw this.fail(cause);
    }
    return snapshot;
  }

  private parse(text: string): FleetState {
    return text === this.written?.text ? this.written.state : FleetState.parse(text);
  }

  private write(state: FleetState, basis: FleetSnapshot): Promise<boolean> {
    const text = String(state);
    this.written = { text, state };
    return this.guard(() => this.store.write(text, basis));
  }

  private adopt(state: FleetState): void {
    this.state = state;
    this.listener.onState();
  }

  private async guard<T>(step: () => Promise<T>): Promise<T> {
    try {
      return await withTimeout(step(), FLEET_STORE_TIMEOUT_MS, () => {
        throw new Error(`It did not answer within ${FLEET_STORE_TIMEOUT_MS} ms.`);
      });
    } catch (cause) {
      throw this.fail(cause);
    }
  }

  private fail(cause: unknown): Error {
    const error = unavailable(cause);
    this.setError(error);
    return error;
  }

  private setError(error: Error | undefined): void {
    const hasChanged = !error !== !this.error;
    this.error = error;
    if (hasChanged) this.listener.onStoreChanged(error);
  }
}

/** It has no `cause`: a client's error may hold the text that was sent, with every tenant's key. */
export function unavailable(cause: unknown): Error {
  const message = `The fleet store is unavailable: ${cause instanceof Error ? cause.message : String(cause)}`;
  return Object.assign(new Error(message), { code: 'FLEET_STORE_UNAVAILABLE' });
}
