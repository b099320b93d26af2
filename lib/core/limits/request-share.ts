import type { Call } from '../model/call.js';
import { now } from '../util/clock.js';
import type { Limit, LimitHost } from './limit.js';

/** A claim ends when no request has come for this long. */
const CLAIM_MS = 5000;
const REVIEW_EVERY_MS = 1000;

/** Room at one limit that the backlog leaves free. */
interface Claim {
  readonly limit: Limit;
  readonly partition: string | undefined;
  weight: number;
  cost: number;
  renewedAt: number;
  /** The next call of the backlog ignores the claim, or it might never start. */
  mayPass: boolean;
}

/**
 * Shares one compartment between requests and its backlog of events. A request that cannot wait needs room at the
 * moment it arrives, and a backlog would take every slot as it is freed. So a request that finds no room claims some
 * for those that follow, up to half, for as long as requests keep coming.
 */
export class RequestShare {
  /** Calls of the backlog that wait for this compartment. */
  waiting = 0;
  /** Slots that calls of the backlog hold. */
  held = 0;
  private readonly heldByTenant = new Map<string | undefined, number>();
  /** By the kind of limit, and then by tenant. A shared limit's claim is under `undefined`. */
  private readonly claims = new Map<number, Map<string | undefined, Claim>>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly host: LimitHost) {}

  countWaiter(change: 1 | -1): void {
    this.waiting += change;
    if (this.waiting === 0) this.endClaims();
  }

  countSlots({ partition }: Call, slots: number): void {
    const held = (this.heldByTenant.get(partition) ?? 0) + slots;
    this.held += slots;
    if (held === 0) this.heldByTenant.delete(partition);
    else this.heldByTenant.set(partition, held);
    if (slots > 0) for (const claim of this.claimsOn(partition)) claim.mayPass = false;
  }

  /** `limit` had no room for this request. One that waits gets its turn, and needs room only if it is heavy. */
  claim(kind: number, limit: Limit, request: Call, waits: boolean): void {
    if (this.waiting === 0 || (waits && request.weight === 1 && request.cost <= 1)) return;
    const partition = limit.perTenant ? request.partition : undefined;
    const claims = this.claims.get(kind) ?? new Map<string | undefined, Claim>();
    const claim = claims.get(partition) ?? {
      limit,
      partition,
      weight: 0,
      cost: 0,
      renewedAt: 0,
      mayPass: false,
    };
    this.claims.set(kind, claims.set(partition, claim));
    const grow = (claimed: number, wanted: number, capacity = Infinity): number =>
      Math.max(wanted, Math.min(waits ? claimed : claimed + wanted, Math.floor(capacity / 2)));
    claim.weight = grow(claim.weight, request.weight, limit.maxWeight?.(request));
    claim.cost = grow(claim.cost, request.cost, limit.maxCost?.(request));
    claim.renewedAt = now();
    this.timer ??= setInterval(() => this.review(), REVIEW_EVERY_MS);
  }

  noteRequest({ partition }: Call): void {
    if (this.timer !== undefined) for (const claim of this.claimsOn(partition)) claim.renewedAt = now();
  }

  /** A call of the backlog as `limit` should check it: larger by the room that is claimed there. */
  withClaim(kind: number, limit: Limit, call: Call): Call {
    const claim = this.claims.get(kind)?.get(limit.perTenant ? call.partition : undefined);
    if (claim === undefined || claim.mayPass) return call;
    const slots = limit.maxWeight?.(call) ?? 0;
    if (this.heldUnder(claim) + call.weight <= Math.min(slots / 2, slots - claim.weight)) return call;
    return { ...call, weight: call.weight + claim.weight, cost: call.cost + claim.cost };
  }

  private claimsOn(partition: string | undefined): Claim[] {
    return [...this.claims.values()].flatMap((claims) => {
      const shared = claims.get(undefined);
      return (
        (shared?.limit.perTenant === true || shared === undefined ? claims.get(partition) : shared) ?? []
      );
    });
  }

  private heldUnder({ limit, partition }: Claim): number {
    return limit.perTenant ? (this.heldByTenant.get(partition) ?? 0) : this.held;
  }

  private review(): void {
    for (const [kind, claims] of this.claims) {
      for (const claim of claims.values()) {
        if (now() - claim.renewedAt >= CLAIM_MS) claims.delete(claim.partition);
        else claim.mayPass = claim.limit.maxWeight === undefined || this.heldUnder(claim) === 0;
        if (claim.limit.perTenant) this.host.wakeTenant(claim.partition);
      }
      if (claims.size === 0) this.claims.delete(kind);
    }
    if (this.claims.size === 0) this.endClaims();
    this.host.wake();
  }

  private endClaims(): void {
    this.claims.clear();
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
