import type { Counter, Histogram, Meter } from '@opentelemetry/api';
import type { CallEvent } from '../core/model/events.js';

const SECONDS = {
  unit: 's',
  advice: {
    explicitBucketBoundaries: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300],
  },
};

const HOLDS_IN_BATCH = 256;

/** The metrics that are recorded for each call, because no status holds them. */
export class CallInstruments {
  private readonly wait: Histogram;
  private readonly hold: Histogram;
  private readonly timedOut: Counter;
  private readonly blocks: Counter;
  // Hold times are recorded in batches, because the SDK's code is cheaper in a loop than once in each request.
  private readonly batch = {
    size: 0,
    compartments: Array<string>(HOLDS_IN_BATCH).fill(''),
    heldMs: new Float64Array(HOLDS_IN_BATCH),
  };

  constructor(meter: Meter) {
    // The unit is in the name, so that exporters that append units and those that do not give the same name.
    this.wait = meter.createHistogram('bulkhead.wait.seconds', {
      ...SECONDS,
      description: 'How long calls waited. Those that did not wait are left out.',
    });
    this.hold = meter.createHistogram('bulkhead.hold.seconds', {
      ...SECONDS,
      description: 'How long calls held their slot.',
    });
    this.timedOut = meter.createCounter('bulkhead.timed_out', {
      unit: '{call}',
      description: 'Calls that ran past maxCallDuration.',
    });
    this.blocks = meter.createCounter('bulkhead.cpu.blocks', {
      unit: '{block}',
      description: 'Times that a call was seen to block the event loop for over 100 ms.',
    });
  }

  noteBlock(compartment: string): void {
    this.blocks.add(1, { compartment });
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
      this.hold.record(heldMs[index]! / 1000, { compartment: compartments[index] });
  }

  /** `rate()` cannot see the first burst of a series that did not exist before it. */
  startSeries(compartments: readonly string[], watchesEventLoop: boolean): void {
    for (const compartment of compartments) {
      this.timedOut.add(0, { compartment });
      if (watchesEventLoop) this.blocks.add(0, { compartment });
    }
  }

  noteSlowPathCall(event: CallEvent): void {
    const { compartment } = event;
    switch (event.type) {
      case 'timed-out':
        return this.timedOut.add(1, { compartment });
      case 'admitted':
      case 'rejected':
      case 'cancelled':
        if (event.waitedMs > 0) this.wait.record(event.waitedMs / 1000, { compartment, outcome: event.type });
    }
  }
}
