import type { Connection, Script } from './connection.js';
import { STEPS_SCRIPT } from './script.js';

/** Keeps one script short, since Redis does nothing else meanwhile. */
const STEPS_PER_SCRIPT = 250;

/**
 * - `try` takes a lease if it fits. Its outcome is `GRANTED`, or the number of the key that refuses, from 1.
 * - `wait` does the same, and joins the queue of the key that refuses.
 * - `hold` prolongs a lease, or writes it even above the limit. Its outcome is `RENEWED` if the lease was there,
 *   `LOST` if it was not and does not fit, and otherwise 1.
 * - `check` changes nothing. Its outcome is `LOST` while a key is above its limit.
 * - `release` removes a lease, and `withdraw` leaves the queue of the last key.
 */
export type StepKind = 'try' | 'wait' | 'hold' | 'check' | 'release' | 'withdraw';
export const GRANTED = 0;
export const RENEWED = 0;
export const LOST = 2;

/** What one call holds or asks for. */
export interface SlotRequest {
  readonly id: string;
  readonly weight: number;
  /** The compartment's key, then the tenant's if it has a limit. */
  readonly keys: string[];
  /** One for each key. */
  readonly limits: number[];
}

export interface StepResult {
  outcome: number;
  /** After a refusal, the time until a lease or a queue entry of that key may expire. */
  ms: number;
}

interface Step {
  kind: StepKind;
  slots: SlotRequest;
  resolve(answer: StepResult): void;
  reject(error: unknown): void;
}

/** Sends a compartment's steps of one tick in one script, because a script costs far more than a step in it. */
export class StepBatcher {
  private readonly script: Script;
  private unsent = new Map<string, Step[]>();

  constructor(
    connection: Connection,
    private readonly sender: { leaseMs: number; entryTtlMs: number; channel: string },
  ) {
    this.script = connection.define(STEPS_SCRIPT);
  }

  send(kind: StepKind, slots: SlotRequest): Promise<StepResult> {
    if (this.unsent.size === 0) process.nextTick(this.flush);
    const key = slots.keys[0]!;
    if (!this.unsent.has(key)) this.unsent.set(key, []);
    return new Promise((resolve, reject) => this.unsent.get(key)!.push({ kind, slots, resolve, reject }));
  }

  private readonly flush = (): void => {
    const { unsent } = this;
    this.unsent = new Map();
    for (const [key, steps] of unsent) {
      for (let from = 0; from < steps.length; from += STEPS_PER_SCRIPT)
        void this.run(key, steps.slice(from, from + STEPS_PER_SCRIPT));
    }
  };

  private async run(compartmentKey: string, steps: Step[]): Promise<void> {
    const keys = [compartmentKey];
    const numberOf = (key: string | undefined): number =>
      key === undefined ? 0 : keys.indexOf(key) + 1 || keys.push(key);
    const json = JSON.stringify(
      steps.map(({ kind, slots }) => [kind, numberOf(slots.keys[1]), slots.id, slots.weight, slots.limits]),
    );
    const { leaseMs, entryTtlMs, channel } = this.sender;
    try {
      // Numbers are strings with the client option `stringNumbers`.
      const reply = (await this.script(keys, [leaseMs, entryTtlMs, channel, json])) as (number | string)[];
      steps.forEach((step, i) =>
        step.resolve({ outcome: Number(reply[2 * i]), ms: Number(reply[2 * i + 1]) }),
      );
    } catch (error) {
      for (const step of steps) step.reject(error);
    }
  }
}
