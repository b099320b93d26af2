import type { LeaseStore } from '../model/lease-store.js';
import { Observers } from '../stats/observers.js';
import { RateLimitedLog } from '../util/log.js';
import { Scheduler } from './scheduler.js';

/** `draining`: shutdown has begun, and requests are refused. `closed`: every call is. */
export type Phase = 'open' | 'draining' | 'closed';

/** What the compartments of one registry share. */
export class RegistryContext {
  readonly log = new RateLimitedLog();
  readonly onListenerError = (error: unknown): void =>
    this.log.write('error', 'A listener of events threw.', error);
  readonly scheduler = new Scheduler((error) =>
    this.log.write('error', 'A call failed while it was being settled.', error),
  );
  readonly observers = new Observers(this.onListenerError, () => this.updateFastPath());
  phase: Phase = 'open';
  /** Nothing needs to hear of each call. */
  allowsFastPath = true;

  constructor(
    readonly enabled: boolean,
    readonly leaseStore?: LeaseStore,
  ) {}

  enter(phase: Phase): void {
    this.phase = phase;
    this.updateFastPath();
  }

  private updateFastPath(): void {
    this.allowsFastPath = this.phase === 'open' && this.observers.onEveryCall === undefined;
  }
}
