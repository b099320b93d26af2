import type { Cancellation } from '../util/cancellation.js';
import { now } from '../util/clock.js';
import { Timer } from '../util/timer.js';
import type { Block } from '../limits/limit.js';
import type { CompartmentNode } from './node.js';

export const DEADLINE_EXCEEDED: Block = { reason: 'deadline-exceeded', refuses: true };

/** The call's deadline, unless it is made where nothing is enforced. */
export function enforcedDeadline(
  node: CompartmentNode,
  { deadline }: { deadline: Deadline | undefined },
): Deadline | undefined {
  return deadline && node.lineage.some(({ slots }) => slots.enforces) ? deadline : undefined;
}

export function isLate(node: CompartmentNode, call: { deadline: Deadline | undefined }): boolean {
  return enforcedDeadline(node, call)?.aborted === true;
}

/** The deadline that one call was given. The calls inside it share this object. */
interface Due {
  /** On the clock of `now`. Infinity once that call has ended in time. */
  at: number;
  hasEnded: boolean;
  reason: Error | undefined;
}

/** The earliest of a call's own deadline and those of the calls around it. It aborts when that has passed. */
export class Deadline implements Cancellation {
  private constructor(
    private readonly dues: readonly Due[],
    private readonly own: Due | undefined,
  ) {}

  /** `given` is the call option. Undefined if there is no deadline at all. */
  static of(given: Date | number | null | undefined, around: Deadline | undefined): Deadline | undefined {
    if (given == null && around === undefined) return undefined;
    const inherited = around?.dues.filter(({ hasEnded }) => !hasEnded) ?? [];
    if (given == null || given === Infinity)
      return inherited.length === 0 ? undefined : new Deadline(inherited, undefined);
    const own = { at: now() + (Number(given) - Date.now()), hasEnded: false, reason: undefined };
    return new Deadline([...inherited, own], own);
  }

  /** On the clock of `now`. */
  get at(): number {
    return this.earliest.at;
  }

  get aborted(): boolean {
    return now() >= this.at;
  }

  /** The same error for every call that shares the deadline, so that each knows it as a cancel. */
  get reason(): Error {
    return (this.earliest.reason ??= new DOMException("The call's deadline has passed.", 'TimeoutError'));
  }

  onAbort(listener: () => void): () => void {
    const timer: Timer = new Timer((time) => {
      if (time < this.at) return arm();
      // The timer's time may be ahead of the clock.
      this.earliest.at = Math.min(this.at, now());
      listener();
    });
    const arm = (): void => timer.fireBy(this.at);
    arm();
    return () => timer.stop();
  }

  /** The call has ended, so its deadline no longer binds the calls that it left behind. */
  end(): void {
    const { own } = this;
    if (own === undefined || own.hasEnded) return;
    own.hasEnded = true;
    if (now() < own.at) own.at = Infinity;
  }

  /** The same time, which stays whoever ends. */
  copy(): Deadline {
    return new Deadline([{ ...this.earliest }], undefined);
  }

  private get earliest(): Due {
    return this.dues.reduce(earlier);
  }
}

const earlier = (a: Due, b: Due): Due => (b.at < a.at ? b : a);
