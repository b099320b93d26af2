import type { RejectionReason } from '../core/model/exceptions.js';
import type { BulkheadRegistry } from '../core/registry.js';
import type { CompartmentStatus } from '../core/model/status.js';

const STEP_MS = 5000;
const STEPS = 60;

/** A compartment's last five minutes. In `'observe'` mode, calls that would have been refused count as rejected. */
interface Recent {
  /** Over the last 5 to 10 s. */
  admittedPerSecond: number;
  rejectedPerSecond: number;
  /** The rejections of each 5 s, oldest first. The last step is still filling. */
  rejected: number[];
  rejectedBy: CompartmentStatus['rejectedBy'];
}

interface Sample {
  at: number;
  admitted: number;
  rejected: number;
  rejectedBy: CompartmentStatus['rejectedBy'];
}

/** Samples the totals on a timer, so that calls pay nothing and a page opened late still shows how trouble began. */
export class History {
  private readonly samples = new Map<string, Sample[]>();
  private sampledAt = performance.now();
  private readonly timer = setInterval(() => this.sample(), STEP_MS).unref();

  constructor(private readonly registry: BulkheadRegistry) {
    for (const [name, status] of Object.entries(registry.status()))
      this.samples.set(name, [toSample(status)]);
  }

  recent(name: string, status: CompartmentStatus): Recent {
    const samples = this.samplesOf(name);
    const now = toSample(status);
    const oldest = samples[0]!;
    const previous = samples.at(-2) ?? oldest;
    const seconds = Math.max(1, (now.at - previous.at) / 1000);
    const perSecond = (calls: number): number => Math.round((calls / seconds) * 10) / 10;
    const reasons = Object.keys(now.rejectedBy) as RejectionReason[];
    return {
      admittedPerSecond: perSecond(growth(previous.admitted, now.admitted)),
      rejectedPerSecond: perSecond(growth(previous.rejected, now.rejected)),
      rejected: samples.map(({ rejected }, step) => growth(rejected, (samples[step + 1] ?? now).rejected)),
      rejectedBy: Object.fromEntries(
        reasons
          .map((reason) => [reason, growth(oldest.rejectedBy[reason], now.rejectedBy[reason])] as const)
          .filter(([, calls]) => calls > 0),
      ),
    };
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private sample(): void {
    for (const [name, status] of Object.entries(this.registry.status()))
      this.samples.set(name, [...this.samplesOf(name), toSample(status)].slice(-STEPS));
    this.sampledAt = performance.now();
  }

  /** A compartment that was created since the last sample had no calls then. */
  private samplesOf(name: string): Sample[] {
    return this.samples.get(name) ?? [{ at: this.sampledAt, admitted: 0, rejected: 0, rejectedBy: {} }];
  }
}

function toSample({ totals, rejectedBy, wouldReject = 0 }: CompartmentStatus): Sample {
  return {
    at: performance.now(),
    admitted: totals.admitted,
    rejected: totals.rejected + wouldReject,
    rejectedBy,
  };
}

/** Totals start again when a lazily loaded class changes a compartment's options. */
function growth(before = 0, after = 0): number {
  return after >= before ? after - before : after;
}
