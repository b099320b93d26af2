import { LOW, PRIORITIES, type Call } from '../model/call.js';
import { Heap } from '../util/heap.js';
import { Timer } from '../util/timer.js';

export interface Expiring {
  readonly call: Call;
  readonly arrivedAt: number;
  /** How long it may wait, counted from its arrival. */
  readonly maxWaitMs: number;
  /** Whether it is in `Deadlines`, which it joins only once. */
  hasDeadline: boolean;
}

const isPresent = (waiter: Expiring): boolean => waiter.hasDeadline;
const deadlineOf = (waiter: Expiring): number => waiter.arrivedAt + waiter.maxWaitMs;

/**
 * One compartment's waiters that have a deadline, with one timer for all. A removed waiter is only marked, and swept
 * out when the marked far outnumber the rest, so removal takes constant time on average.
 */
export class Deadlines<Waiter extends Expiring> {
  size = 0;
  private marked = 0;
  private readonly byDeadline = new Heap<Waiter>(deadlineOf);
  private readonly byPriority = PRIORITIES.map((): Waiter[] => []);
  private readonly timer = new Timer((time) => this.expireBy(time));

  /** `onExpired` must remove the waiter. */
  constructor(private readonly onExpired: (waiter: Waiter, time: number) => void) {}

  add(waiter: Waiter): void {
    waiter.hasDeadline = true;
    this.size++;
    this.byDeadline.push(waiter);
    this.byPriority[waiter.call.priorityIndex]!.push(waiter);
    this.timer.fireBy(deadlineOf(waiter));
  }

  remove(waiter: Waiter): void {
    waiter.hasDeadline = false;
    if (--this.size === 0) this.timer.stop();
    if (++this.marked <= this.size * 3) return;
    this.sweep();
  }

  private sweep(): void {
    this.marked = 0;
    this.byDeadline.clear();
    for (const waiters of this.byPriority) {
      let kept = 0;
      for (const waiter of waiters) if (waiter.hasDeadline) this.byDeadline.push((waiters[kept++] = waiter));
      waiters.length = kept;
    }
  }

  all(): Waiter[] {
    return this.byPriority.flat().filter(isPresent);
  }

  /** The newest waiter of the lowest priority below this one. */
  newestBelow(priorityIndex: number): Waiter | undefined {
    for (let lower = LOW; lower > priorityIndex; lower--) {
      const waiters = this.byPriority[lower]!;
      while (waiters.length > 0 && !isPresent(waiters.at(-1)!)) waiters.pop();
      if (waiters.length > 0) return waiters.at(-1);
    }
    return undefined;
  }

  private expireBy(time: number): void {
    const { byDeadline } = this;
    for (let waiter = byDeadline.top; waiter !== undefined; waiter = byDeadline.top) {
      if (!isPresent(waiter)) byDeadline.pop();
      else if (deadlineOf(waiter) > time) return this.timer.fireBy(deadlineOf(waiter));
      else this.onExpired(waiter, time);
    }
  }
}
