import type { CallEvent } from '../core/model/events.js';
import type { MetricsBackend, Recorder } from './backend.js';

const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

const HOLDS_IN_BATCH = 256;

/** The metrics that are recorded for each call, because no status holds them. */
export class CallInstruments {
  private readonly wait: Recorder;
  private readonly hold: Recorder;
  private readonly timedOut: Recorder;
  private readonly blocks: Recorder;
  // Hold times are recorded in batches, because a backend's code is cheaper in a loop than once in each request.
  private readonly batch = {
    size: 0,
    compartments: Array<string>(HOLDS_IN_BATCH).fill(''),
    heldMs: new Float64Array(HOLDS_IN_BATCH),
  };

  constructor(backend: MetricsBackend) {
    const labels = ['compartment'];
    // The unit is in the name, so that exporters that append units and those that do not give the same name.
    this.wait = backend.histogram(
      {
        name: 'bulkhead.wait.seconds',
        unit: 's',
        description: 'How long calls waited. Those that did not wait are left out.',
        labels: [...labels, 'outcome'],
      },
      BUCKETS,
    );
    this.hold = backend.histogram(
      { name: 'bulkhead.hold.seconds', unit: 's', description: 'How long calls held their slot.', labels },
      BUCKETS,
    );
    this.timedOut = backend.counter({
      name: 'bulkhead.timed_out',
      unit: '{call}',
      description: 'Calls that ran past maxCallDuration.',
      labels,
    });
    this.blocks = backend.counter({
      name: 'bulkhead.cpu.blocks',
      unit: '{block}',
      description: 'Times that a call was seen to block the event loop for over 100 ms.',
      labels,
    });
  }

  noteBlock(compartment: string): void {
    this.blocks(1, { compartment });
  }

  noteHold(compartment: string, heldMs: number): void {
    const { batch } = this;
    batch.compartments[batch.size] = compartment;
    batch.heldMs[batch.size] = heldMs;
    if (++batch.size === HOLDS_IN_BATCH) this.flushHolds();
  }

  flushHolds(): void {
    const { size, compartments, heldMs } = this.batch;
    this.batch.size = 0;
    for (let index = 0; index < size; index++)
      this.hold(heldMs[index]! / 1000, { compartment: compartments[index]! });
  }

  /** `rate()` cannot see the first burst of a series that did not exist before it. */
  startSeries(compartments: readonly string[], watchesEventLoop: boolean): void {
    for (const compartment of compartments) {
      this.timedOut(0, { compartment });
      if (watchesEventLoop) this.blocks(0, { compartment });
    }
  }

  noteSlowPathCall(event: CallEvent): void {
    const { compartment } = event;
    switch (event.type) {
      case 'timed-out':
        return this.timedOut(1, { compartment });
      case 'admitted':
      case 'rejected':
      case 'cancelled':
        if (event.waitedMs > 0) this.wait(event.waitedMs / 1000, { compartment, outcome: event.type });
    }
  }
}
