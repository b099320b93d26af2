import type { Quota } from '../core/model/lease-store.js';
import type { Connection, Script } from './connection.js';
import { STEPS_SCRIPT } from './script.js';

/** Keeps one script short, since Redis does nothing else meanwhile. */
const STEPS_PER_SCRIPT = 250;

/**
 * - `try` takes a lease and its tokens if they fit. Its outcome is `GRANTED`, or else what refuses: 1 and 2 for the
 *   compartment's and the tenant's slots, 3 and 4 for their quotas.
 * - `wait` does the same, and joins the queue of what refuses.
 * - `hold` prolongs a lease, or writes it even above the limit. Its outcome is `RENEWED` if the lease was there,
 *   `LOST` if it was not and does not fit, and otherwise 1. It spends any tokens that it names.
 * - `check` changes nothing. Its outcome is `LOST` while a key is above its limit.
 * - `release` removes a lease, and `withdraw` leaves the queue of the last key.
 * - `adjust` spends its cost, or refunds a negative one. Its id is a number that rises with each such step.
 * - `prepay` spends its cost for calls to come. Its outcome is `GRANTED` only if the buckets have far more left.
 * - `settle` ends the `prepay` of the same id, and gives back its own cost.
 */
export type StepKind =
  'try' | 'wait' | 'hold' | 'check' | 'release' | 'withdraw' | 'adjust' | 'prepay' | 'settle';
export const GRANTED = 0;
export const RENEWED = 0;
export const LOST = 2;

/** What one call holds or asks for. */
export interface SlotRequest {
  readonly id: string;
  readonly weight: number;
  /** The compartment's key, then the tenant's if it has a limit. None if there are only quotas. */
  readonly keys: string[];
  /** One for each key. */
  readonly limits: number[];
}

export const NO_SLOTS: SlotRequest = { id: '', weight: 0, keys: [], limits: [] };

/** What one call spends. */
export interface TokenRequest {
  readonly compartmentKey: string;
  readonly cost: number;
  /** The compartment's, then the tenant's. */
  readonly quotas: ({ key: string; quota: Quota } | undefined)[];
}

/** By the key of each quota. */
export type TokensLeft = ReadonlyMap<string, number>;

export interface StepResult {
  outcome: number;
  /** After a refusal, the time until a lease or a queue entry of that key may expire. */
  ms: number;
  /** After all steps of the script. */
  tokensLeft: TokensLeft;
}

interface Step {
  kind: StepKind;
  slots: SlotRequest;
  tokens: TokenRequest | undefined;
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

  send(kind: StepKind, slots: SlotRequest, tokens?: TokenRequest): Promise<StepResult> {
    if (this.unsent.size === 0) process.nextTick(this.flush);
    const key = tokens?.compartmentKey ?? slots.keys[0]!;
    if (!this.unsent.has(key)) this.unsent.set(key, []);
    return new Promise((resolve, reject) =>
      this.unsent.get(key)!.push({ kind, slots, tokens, resolve, reject }),
    );
  }

  private readonly flush = (): void => {
    const { unsent } = this;
    this.unsent = new Map();
    for (const steps of unsent.values()) {
      for (let from = 0; from < steps.length; from += STEPS_PER_SCRIPT)
        void this.run(steps.slice(from, from + STEPS_PER_SCRIPT));
    }
  };

  private async run(steps: Step[]): Promise<void> {
    const keys = new Map<string, number>();
    const numberOf = (key: string): number => keys.get(key) ?? keys.set(key, keys.size + 1).size;
    const quotas = new Map<string, unknown[]>();
    const quotaNumber = (it: TokenRequest['quotas'][number], isCurrent: boolean): number => {
      if (it === undefined) return 0;
      const { key, quota } = it;
      if (isCurrent || !quotas.has(key)) quotas.set(key, [numberOf(key), quota.tokens, quota.per, isCurrent]);
      return numberOf(key);
    };
    const rows = steps.map(({ kind, slots, tokens }) => {
      const isCurrent = kind !== 'adjust' && kind !== 'settle';
      const row: unknown[] = [
        kind,
        tokens?.cost ?? 0,
        quotaNumber(tokens?.quotas[0], isCurrent),
        quotaNumber(tokens?.quotas[1], isCurrent),
      ];
      if (kind !== 'try' || slots.keys.length > 0)
        row.push(slots.id, slots.weight, slots.keys.map(numberOf), slots.limits);
      return row;
    });
    const { leaseMs, entryTtlMs, channel } = this.sender;
    const args = [leaseMs, entryTtlMs, channel, JSON.stringify(rows), JSON.stringify([...quotas.values()])];
    try {
      // With the client option `stringNumbers`, every number is a string.
      const reply = ((await this.script([...keys.keys()], args)) as unknown[]).map(Number);
      const tokensLeft = new Map([...quotas.keys()].map((key, i) => [key, reply[2 * steps.length + i]!]));
      steps.forEach((step, i) => step.resolve({ outcome: reply[2 * i]!, ms: reply[2 * i + 1]!, tokensLeft }));
    } catch (error) {
      for (const step of steps) step.reject(error);
    }
  }
}
