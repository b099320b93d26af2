import { randomBytes } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import * as v from 'valibot';
import type { Duration } from '../core/model/duration.js';
import type { LeaseRequest, LeaseResult, LeaseStore } from '../core/model/lease-store.js';
import { duration, optionsObject, parseOptions } from '../core/config/schema.js';
import { Connection, type Script } from './connection.js';
import { HeldLeases, type RedisLease } from './held-leases.js';
import { compartmentKey, leaseId, partitionKey, quotaKey, wakeUpChannel } from './keys.js';
import { PrepaidTokens } from './prepaid-tokens.js';
import { QueueEntries } from './queue-entries.js';
import { PING_SCRIPT } from './script.js';
import {
  GRANTED,
  NO_SLOTS,
  StepBatcher,
  type StepResult,
  type TokenRequest,
  type TokensLeft,
} from './step-batcher.js';
import { checkClient, prefixOption } from './store-options.js';

/** The options of `RedisLeaseStore`. */
export interface RedisLeaseStoreOptions {
  /** Starts every key and channel. Processes with the same prefix share their limits. Default `'bulkhead'`. */
  prefix?: string;
  /** How long the slots of a dead process stay taken. Leases renew themselves. Default 10 s, at least 100 ms. */
  leaseDuration?: Duration;
}

const optionsSchema = optionsObject({
  prefix: prefixOption,
  leaseDuration: v.optional(duration(100), 10_000),
});

/** A waiting process that has not asked for this long, or for a lease period, loses its queue entry. */
const ENTRY_TTL_MS = 3000;
const POLLS_PER_ENTRY_TTL = 3;

/** By a step's outcome, from 1. */
const REASONS = ['cluster-full', 'partition-full', 'quota-exhausted', 'partition-quota-exhausted'] as const;

/** Keeps `cluster` limits in Redis. Make one for each registry. The client stays yours, and is never closed. */
export class RedisLeaseStore implements LeaseStore {
  readonly keepsQuotas = true;
  private readonly prefix: string;
  private readonly entryTtlMs: number;
  private readonly connection: Connection;
  private readonly pingScript: Script;
  private readonly steps: StepBatcher;
  private readonly held: HeldLeases;
  private readonly prepaid: PrepaidTokens;
  private readonly queueEntries: QueueEntries;
  private readonly owner = randomBytes(9).toString('base64url');
  private attempts = 0;
  private adjustments = 0;

  constructor(client: Redis | Cluster, options: RedisLeaseStoreOptions = {}) {
    checkClient(client, 'RedisLeaseStore');
    const { prefix, leaseDuration } = parseOptions(optionsSchema, options, 'RedisLeaseStore');
    const leaseMs = Math.ceil(leaseDuration);
    const channel = wakeUpChannel(prefix, this.owner);
    this.prefix = prefix;
    this.entryTtlMs = Math.min(ENTRY_TTL_MS, leaseMs);
    this.connection = new Connection(client);
    this.pingScript = this.connection.define(PING_SCRIPT);
    this.steps = new StepBatcher(this.connection, { leaseMs, entryTtlMs: this.entryTtlMs, channel });
    this.held = new HeldLeases(this.connection, this.steps, { owner: this.owner, leaseMs });
    this.prepaid = new PrepaidTokens(this.steps);
    this.queueEntries = new QueueEntries(client, this.steps, channel);
  }

  /** Called by the registry: one attempt, in at most one round trip. */
  async acquire(request: LeaseRequest): Promise<LeaseResult> {
    const key = compartmentKey(this.prefix, request.compartment);
    const lease = this.leaseFor(key, request);
    const tokens = tokensFor(key, request);
    if (tokens === undefined || lease.keys.length > 0) return this.ask(request, lease, tokens);
    const left = this.prepaid.take(tokens);
    if (left !== undefined) return this.grant(lease, tokens, left);
    const answer = this.ask(request, lease, tokens);
    // After the call's own step, which must not find its tokens gone.
    this.prepaid.restock(tokens);
    return answer;
  }

  /** Called by the registry while Redis is down. */
  async ping(compartment: string): Promise<void> {
    const key = compartmentKey(this.prefix, compartment);
    this.connection.followPrimary();
    await this.pingScript([key, `${key}:ping`], []);
  }

  /** Called by the registry. Closes the store's own connection. Calls that still run keep their leases. */
  async close(): Promise<void> {
    this.queueEntries.close();
    this.held.close();
    await this.prepaid.close();
  }

  private async ask(
    { onRoom, alreadyRunning }: LeaseRequest,
    lease: RedisLease,
    tokens: TokenRequest | undefined,
  ): Promise<LeaseResult> {
    const { queueEntries, held } = this;
    const { id, keys } = lease;
    const hasSlots = keys.length > 0;

    if (onRoom !== undefined) queueEntries.listen(id, onRoom);
    if (hasSlots) held.expect(lease);
    let answer: StepResult;
    try {
      answer = await this.steps.send(
        alreadyRunning ? 'hold' : onRoom === undefined ? 'try' : 'wait',
        lease,
        tokens,
      );
    } catch (error) {
      queueEntries.stopListening(id);
      // After the client's own timeout, Redis may still run the script.
      if (hasSlots) held.release(lease).catch(() => {});
      throw error;
    }

    if (alreadyRunning || answer.outcome === GRANTED) {
      queueEntries.stopListening(id);
      if (!alreadyRunning) for (const key of keys) queueEntries.forget(key);
      if (hasSlots) held.add(lease);
      return this.grant(lease, tokens, answer.tokensLeft);
    }
    held.forget(lease);
    const tokensLeft = tokens && byOption(tokens, answer.tokensLeft);
    const reason = REASONS[answer.outcome - 1]!;
    if (onRoom === undefined) return { granted: false, reason, tokensLeft };
    const refusingKey = keys[answer.outcome - 1] ?? tokens!.quotas[answer.outcome - 3]!.key;
    queueEntries.record(refusingKey, id);
    return {
      granted: false,
      reason,
      tokensLeft,
      retryAfterMs: Math.min(answer.ms, this.entryTtlMs / POLLS_PER_ENTRY_TTL),
      withdraw: () => queueEntries.withdraw(refusingKey, lease),
    };
  }

  private grant(lease: RedisLease, tokens: TokenRequest | undefined, left: TokensLeft): LeaseResult {
    const release = async (): Promise<void> => (lease.keys.length > 0 ? this.held.release(lease) : undefined);
    if (tokens === undefined) return { granted: true, release };
    const addCost = (cost: number): Promise<void> => this.adjust({ ...tokens, cost });
    return { granted: true, release, addCost, tokensLeft: byOption(tokens, left) };
  }

  private async adjust(tokens: TokenRequest): Promise<void> {
    if (tokens.cost > 0 ? this.prepaid.take(tokens) : this.prepaid.refund(tokens)) return;
    await this.steps.send('adjust', { ...NO_SLOTS, id: String(++this.adjustments) }, tokens);
  }

  private leaseFor(
    key: string,
    { weight, limit, partition, partitionLimit, onLost }: LeaseRequest,
  ): RedisLease {
    const keys = limit === Infinity && partitionLimit === undefined ? [] : [key];
    // JSON has no Infinity.
    const limits = [Math.min(limit, Number.MAX_SAFE_INTEGER)];
    if (partitionLimit !== undefined) {
      keys.push(partitionKey(key, partition));
      limits.push(partitionLimit);
    }
    return { id: leaseId(this.owner, ++this.attempts, keys), weight, onLost, keys, limits };
  }
}

function tokensFor(compartmentKey: string, { tokens, partition }: LeaseRequest): TokenRequest | undefined {
  if (tokens === undefined) return undefined;
  const { cost, quota, quotaPerPartition } = tokens;
  const key = quotaKey(compartmentKey);
  const forTenant = quotaPerPartition && { key: partitionKey(key, partition), quota: quotaPerPartition };
  return { compartmentKey, cost, quotas: [quota && { key, quota }, forTenant] };
}

function byOption({ quotas: [shared, own] }: TokenRequest, left: TokensLeft): LeaseResult['tokensLeft'] {
  return { quota: shared && left.get(shared.key), quotaPerPartition: own && left.get(own.key) };
}
