import type { RejectionReason } from '../model/exceptions.js';
import type { CompartmentReport, Trouble } from '../model/report.js';
import { now } from '../util/clock.js';

export const STEP_MS = 5000;
const STEPS = 60;
const STEPS_IN_15_MINUTES = 180;
/** Trouble that returns within this time is still the same trouble. */
const LONGEST_LULL_MS = 60_000;

/** A compartment's totals at one moment. */
export interface Counts {
  calls: number;
  admitted: number;
  rejected: number;
  rejectedBy: Partial<Record<RejectionReason, number>>;
  saturatedForMs?: number;
}

type Sample = Counts & { at: number };

/** One compartment's last five minutes, from samples of its totals, so that calls pay nothing for it. */
export class History {
  private readonly samples: Sample[];
  private readonly callsAtStep = [0];
  private latest: Sample;
  private trouble: Trouble | undefined;

  constructor(counts: Counts, at: number) {
    this.latest = { at, ...counts };
    this.samples = [this.latest];
  }

  /** Call it every `STEP_MS`. */
  endStep(counts: Counts): void {
    if (this.samples.push(this.observe(counts)) > STEPS) this.samples.shift();
    if (this.callsAtStep.push(counts.calls) > STEPS_IN_15_MINUTES) this.callsAtStep.shift();
  }

  report(counts: Counts): Pick<CompartmentReport, 'recent' | 'trouble' | 'callsIn15Minutes'> {
    const { samples } = this;
    const current = this.observe(counts);
    const oldest = samples[0]!;
    const previous = samples.at(-2) ?? oldest;
    const seconds = Math.max(1, (current.at - previous.at) / 1000);
    const perSecond = (key: 'admitted' | 'rejected'): number =>
      Math.round(((current[key] - previous[key]) / seconds) * 10) / 10;
    const rejectedBy = Object.entries(current.rejectedBy)
      .map(
        ([reason, calls]) => [reason, calls - (oldest.rejectedBy[reason as RejectionReason] ?? 0)] as const,
      )
      .filter(([, calls]) => calls > 0);
    const toClock = (time: number): number => Math.round(Date.now() - current.at + time);
    const { trouble } = this;
    const recent = {
      admittedPerSecond: perSecond('admitted'),
      rejectedPerSecond: perSecond('rejected'),
      rejected: samples.map(({ rejected }, step) => (samples[step + 1] ?? current).rejected - rejected),
      rejectedBy: Object.fromEntries(rejectedBy),
    };
    return {
      recent,
      callsIn15Minutes: counts.calls - this.callsAtStep[0]!,
      trouble: trouble && { since: toClock(trouble.since), until: toClock(trouble.until) },
    };
  }

  private observe(counts: Counts): Sample {
    const { latest, trouble } = this;
    const at = now();
    if (counts.saturatedForMs !== undefined || counts.rejected > latest.rejected) {
      const began = counts.saturatedForMs === undefined ? latest.at : at - counts.saturatedForMs;
      const goesOn = trouble !== undefined && began - trouble.until <= LONGEST_LULL_MS;
      this.trouble = { since: goesOn ? trouble.since : began, until: at };
    }
    return (this.latest = { at, ...counts });
  }
}
