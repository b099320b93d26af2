import { withTimeout } from '../core/util/promises.js';
import { HELD_PART } from './quota-script.js';
import { GRANTED, NO_SLOTS, type StepBatcher, type TokenRequest, type TokensLeft } from './step-batcher.js';

/** A batch is for the calls of this time. What they leave then goes back. */
const BATCH_MS = 50;
/** A batch is for no fewer calls, so at low load nobody holds tokens that another could miss. */
const MIN_CALLS = 20;
/** Of the tokens left, so that several processes can each hold a batch. */
const BATCH_PART = HELD_PART / 4;
/** Demand that has no batch is forgotten this often, so that tenants who have left take no memory. */
const FORGET_EVERY_MS = 1000;
const CLOSE_TIMEOUT_MS = 500;

/** Tokens that Redis has charged for calls to come. */
interface Batch {
  readonly id: string;
  readonly demand: Demand;
  readonly request: TokenRequest;
  readonly endsAt: number;
  readonly leftInRedis: TokensLeft;
  readonly timer: NodeJS.Timeout;
  unused: number;
}

/** This process's calls on one compartment, or with `quotaPerPartition` those of one tenant. */
class Demand {
  /** About how many calls have come in the last `BATCH_MS`, and what they have cost. */
  calls = 0;
  cost = 0;
  /** As of the last batch that was asked for. */
  tokensLeft: number;
  nextBatchAt = 0;
  batch: Batch | undefined;
  private countedAt = 0;

  constructor(private readonly quotas: TokenRequest['quotas']) {
    this.tokensLeft = Math.min(...quotas.map((it) => it?.quota.tokens ?? Infinity));
  }

  /** False once the compartment has been configured anew. */
  isFor([shared, own]: TokenRequest['quotas']): boolean {
    return shared?.quota === this.quotas[0]?.quota && own?.quota === this.quotas[1]?.quota;
  }

  count(cost: number, time: number): void {
    const kept = Math.exp((this.countedAt - time) / BATCH_MS);
    this.calls = this.calls * kept + 1;
    this.cost = this.cost * kept + cost;
    this.countedAt = time;
  }
}

/**
 * Saves a busy process most round trips: it pays Redis ahead for the calls of the next moment. A batch is a small part
 * of what is left, so a quota that runs short is spent call by call.
 */
export class PrepaidTokens {
  private readonly demands = new Map<string, Demand>();
  private readonly batches = new Set<Batch>();
  private asked = 0;
  private forgetAt = 0;

  constructor(private readonly steps: StepBatcher) {}

  /** Spends the cost if it is prepaid, and gives what Redis had left then. */
  take(request: TokenRequest): TokensLeft | undefined {
    const time = performance.now();
    if (time >= this.forgetAt) {
      for (const [key, { batch }] of this.demands) if (batch === undefined) this.demands.delete(key);
      this.forgetAt = time + FORGET_EVERY_MS;
    }
    const key = keyOf(request);
    let demand = this.demands.get(key);
    if (!demand?.isFor(request.quotas)) this.demands.set(key, (demand = new Demand(request.quotas)));
    demand.count(request.cost, time);
    const { batch } = demand;
    if (batch === undefined) return undefined;
    if (time < batch.endsAt && request.cost <= batch.unused) {
      batch.unused -= request.cost;
      return batch.leftInRedis;
    }
    // The call may need the rest. And if it overdraws the quota, the next call must ask.
    void this.settle(batch);
    return undefined;
  }

  /**
   * Puts a refund, which has a negative cost, back into the batch if that has room. Redis counts a batch as spent until
   * it is settled, so a bucket that is otherwise full would drop the refund.
   */
  refund(request: TokenRequest): boolean {
    const demand = this.demands.get(keyOf(request));
    const batch = demand?.isFor(request.quotas) ? demand.batch : undefined;
    if (batch === undefined || batch.unused - request.cost > batch.request.cost) return false;
    batch.unused -= request.cost;
    return true;
  }

  /** Call it when `take` has found too little. */
  restock(request: TokenRequest): void {
    const demand = this.demands.get(keyOf(request))!;
    const cost = Math.min(demand.cost, demand.tokensLeft * BATCH_PART);
    const isWorthIt = demand.calls >= MIN_CALLS && cost > MIN_CALLS * request.cost;
    // The call's own step reports a failure.
    if (isWorthIt && performance.now() >= demand.nextBatchAt)
      this.prepay(demand, { ...request, cost }).catch(() => {});
  }

  async close(): Promise<void> {
    if (this.batches.size === 0) return;
    const settled = Promise.all([...this.batches].map((batch) => this.settle(batch)));
    await withTimeout<unknown>(settled, CLOSE_TIMEOUT_MS, () => {});
  }

  private async prepay(demand: Demand, request: TokenRequest): Promise<void> {
    const id = String(++this.asked);
    const endsAt = (demand.nextBatchAt = performance.now() + BATCH_MS);
    const { outcome, tokensLeft } = await this.steps.send('prepay', { ...NO_SLOTS, id }, request);
    demand.tokensLeft = Math.min(...request.quotas.map((it) => (it ? tokensLeft.get(it.key)! : Infinity)));
    if (outcome !== GRANTED) return;
    const timer = setTimeout(() => void this.settle(batch), Math.max(1, endsAt - performance.now())).unref();
    const batch: Batch = {
      id,
      demand,
      request,
      endsAt,
      leftInRedis: tokensLeft,
      timer,
      unused: request.cost,
    };
    this.batches.add(batch);
    demand.batch = batch;
    demand.nextBatchAt = 0;
  }

  /** If it fails, the unused tokens stay spent. */
  private async settle(batch: Batch): Promise<void> {
    const { id, demand, request, timer, unused } = batch;
    if (demand.batch === batch) demand.batch = undefined;
    this.batches.delete(batch);
    clearTimeout(timer);
    await this.steps.send('settle', { ...NO_SLOTS, id }, { ...request, cost: unused }).catch(() => {});
  }
}

function keyOf({ quotas: [shared, own] }: TokenRequest): string {
  return (own ?? shared)!.key;
}
