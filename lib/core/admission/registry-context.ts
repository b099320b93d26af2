import type { UnownedCause } from '../event-loop/blocks.js';
import { LoopMonitor, type MonitorMember } from '../event-loop/monitor.js';
import type { LeaseStore } from '../model/lease-store.js';
import { ChangeRecord } from '../stats/change-record.js';
import { Observers } from '../stats/observers.js';
import { RateLimitedLog } from '../util/log.js';
import { Scheduler } from './scheduler.js';

const UNOWNED_BLOCK: Record<UnownedCause, string> = {
  'not-measured':
    'The event loop was blocked. If a compartment does it again within a minute, it will be named.',
  'other-work': 'The event loop was blocked by work that no compartment owns.',
  'garbage-collection': 'The event loop was blocked by a garbage collection of the whole heap.',
};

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
  readonly record = new ChangeRecord(this.observers);
  phase: Phase = 'open';
  /** Nothing needs to hear of each call. */
  allowsFastPath = true;
  /** Undefined without `eventLoop`. */
  loop: LoopMonitor | undefined;
  /** Hears of each pause that begins in this process, and with 0 ms of each `resume`. */
  onPause: ((compartment: { readonly name: string }, ms: number) => void) | undefined;
  /** Kept here, since the monitor holds it weakly. */
  private loopMember: MonitorMember | undefined;

  constructor(
    /** Only a test changes it, and then calls `CompartmentTree.reapply`. */
    public enabled: boolean,
    readonly leaseStore?: LeaseStore,
  ) {}

  /** Call it before any compartment is defined. */
  watchEventLoop(maxDelay: number): void {
    this.loopMember = {
      maxDelay,
      onMeasuringChanged: () => this.updateFastPath(),
      onUnownedBlock: (blockedMs, cause) =>
        this.log.write('warn', UNOWNED_BLOCK[cause], `It lasted ${blockedMs} ms.`),
    };
    this.loop = LoopMonitor.join(this.loopMember);
    this.updateFastPath();
  }

  enter(phase: Phase): void {
    this.phase = phase;
    if (phase === 'closed') this.loop?.leave(this.loopMember);
    this.updateFastPath();
  }

  private updateFastPath(): void {
    this.allowsFastPath =
      this.phase === 'open' && this.observers.onEveryCall === undefined && !this.loop?.isMeasuring;
  }
}
