import { List, type Linked } from '../util/list.js';

/** The running calls that started at one moment. Counting them is cheaper than linking each. */
export interface StartBucket extends Linked<StartBucket> {
  readonly startedAt: number;
  running: number;
}

/** Knows when the oldest running call started. */
export class RunningCalls {
  private readonly buckets = new List<StartBucket>();

  /** `onNewTime` hears of each start at a new time, which spares it most calls of a tight loop. */
  constructor(private readonly onNewTime?: (time: number) => void) {}

  get oldestStart(): number {
    const { first } = this.buckets;
    return first !== undefined && first.running > 0 ? first.startedAt : Infinity;
  }

  join(time: number): StartBucket {
    const { last } = this.buckets;
    const bucket = last !== undefined && last.startedAt === time ? last : this.open(time);
    bucket.running++;
    return bucket;
  }

  leave(bucket: StartBucket): void {
    // The newest stays when it is empty, since the next call is likely to join it.
    if (--bucket.running === 0 && bucket !== this.buckets.last) this.buckets.remove(bucket);
  }

  private open(startedAt: number): StartBucket {
    const { last } = this.buckets;
    if (last?.running === 0) this.buckets.remove(last);
    const bucket = { startedAt, running: 0, previous: undefined, next: undefined };
    this.buckets.push(bucket);
    this.onNewTime?.(startedAt);
    return bucket;
  }
}
