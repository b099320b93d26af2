import { PREPAID_MS, PREPAID_PART } from './quota-script.js';
import { GRANTED, NO_SLOTS, type StepBatcher, type TokenRequest, type TokensLeft } from './step-batcher.js';

/** A process prepays for no fewer calls, so at low load nobody holds tokens that another could miss. */
const MIN_CALLS = 20;
/** Everything is dropped this often, so that tenants who have left take no memory. */
const FORGET_EVERY_MS = 1000;

/** What this process has prepaid for one compartment, or with `quotaPerPartition` for one tenant. */
class Stock {
  tokens = 0;
  lapsesAt = 0;
  restockAt = 0;
  leftInRedis: TokensLeft | undefined;
  readonly lastsMs: number;
  /** About how many calls have come in the last `lastsMs`, and what they have asked for. */
  calls = 0;
  demand = 0;
  private demandAt = 0;
  /** The refill of `lastsMs`. */
  readonly most: number;

  constructor(private readonly quotas: TokenRequest['quotas']) {
    const set = quotas.flatMap((it) => it?.quota ?? []);
    this.lastsMs = Math.min(PREPAID_MS, ...set.map(({ per }) => per * PREPAID_PART));
    this.most = this.lastsMs * Math.min(...set.map(({ tokens, per }) => tokens / per));
  }

  /** False once the compartment has been configured anew. */
  isFor([shared, own]: TokenRequest['quotas']): boolean {
    return shared?.quota === this.quotas[0]?.quota && own?.quota === this.quotas[1]?.quota;
  }

  noteDemand(cost: number, time: number): void {
    const kept = Math.exp((this.demandAt - time) / this.lastsMs);
    this.calls = this.calls * kept + 1;
    this.demand = this.demand * kept + cost;
    this.demandAt = time;
  }
}

/**
 * Saves a busy process most round trips: it pays Redis ahead for the calls of the next moment. What they leave unused
 * lapses. Redis agrees only while a bucket is nearly full, so a quota that runs short is spent call by call.
 */
export class PrepaidTokens {
  private readonly stocks = new Map<string, Stock>();
  private forgetAt = 0;

  constructor(private readonly steps: StepBatcher) {}

  /** Spends the cost if it is prepaid, and gives what Redis had left then. */
  take(request: TokenRequest): TokensLeft | undefined {
    const time = performance.now();
    if (time >= this.forgetAt) {
      this.stocks.clear();
      this.forgetAt = time + FORGET_EVERY_MS;
    }
    const key = keyOf(request);
    let stock = this.stocks.get(key);
    if (!stock?.isFor(request.quotas)) this.stocks.set(key, (stock = new Stock(request.quotas)));
    stock.noteDemand(request.cost, time);
    if (time < stock.lapsesAt && request.cost <= stock.tokens) {
      stock.tokens -= request.cost;
      return stock.leftInRedis;
    }
    // Redis may be about to learn of an overdraft, which must hold for the next call.
    stock.lapsesAt = 0;
    return undefined;
  }

  /** Call it when `take` has found too little. */
  restock(request: TokenRequest): void {
    const stock = this.stocks.get(keyOf(request))!;
    const sentAt = performance.now();
    const cost = Math.min(stock.demand, stock.most);
    if (sentAt < stock.restockAt || stock.calls < MIN_CALLS || cost <= MIN_CALLS * request.cost) return;
    const lapsesAt = (stock.restockAt = sentAt + stock.lastsMs);
    this.steps.send('prepay', NO_SLOTS, { ...request, cost }).then(
      ({ outcome, tokensLeft }) => {
        if (outcome === GRANTED)
          Object.assign(stock, { tokens: cost, lapsesAt, restockAt: 0, leftInRedis: tokensLeft });
      },
      // The call's own step reports it.
      () => {},
    );
  }
}

function keyOf({ quotas: [shared, own] }: TokenRequest): string {
  return (own ?? shared)!.key;
}
