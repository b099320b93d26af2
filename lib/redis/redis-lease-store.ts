import { randomBytes } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import * as v from 'valibot';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { Duration } from '../core/model/duration.js';
import type { LeaseRequest, LeaseResult, LeaseStore } from '../core/model/lease-store.js';
import { duration, nonEmptyText, optionsObject, parseOptions } from '../core/config/schema.js';
import { Connection, type Script } from './connection.js';
import { HeldLeases, type RedisLease } from './held-leases.js';
import { compartmentKey, leaseId, partitionKey, wakeUpChannel } from './keys.js';
import { Places } from './places.js';
import { PING_SCRIPT } from './script.js';
import { GRANTED, Steps, type Answer } from './steps.js';

/** The options of `RedisLeaseStore`. */
export interface RedisLeaseStoreOptions {
  /** Starts every key and channel. Processes with the same prefix share their limits. Default `'bulkhead'`. */
  prefix?: string;
  /** How long the slots of a dead process stay taken. Leases renew themselves. Default 10 s, at least 100 ms. */
  leaseDuration?: Duration;
}

const optionsSchema = optionsObject({
  prefix: v.optional(
    v.pipe(
      nonEmptyText,
      v.excludes('{}', "must not contain '{}', which turns off Redis Cluster's hash tags"),
    ),
    'bulkhead',
  ),
  leaseDuration: v.optional(duration(100), 10_000),
});

/** A waiting process that has not asked for this long, or for a lease period, loses its place in line. */
const PLACE_MS = 3000;
const ASKS_PER_PLACE = 3;

/** Keeps `cluster` limits in Redis. Make one for each registry. The client stays yours, and is never closed. */
export class RedisLeaseStore implements LeaseStore {
  private readonly prefix: string;
  private readonly placeMs: number;
  private readonly connection: Connection;
  private readonly pingScript: Script;
  private readonly steps: Steps;
  private readonly held: HeldLeases;
  private readonly places: Places;
  private readonly owner = randomBytes(9).toString('base64url');
  private attempts = 0;

  constructor(client: Redis | Cluster, options: RedisLeaseStoreOptions = {}) {
    // Not by a schema, whose message would quote a URL with its password.
    if (typeof client?.defineCommand !== 'function') {
      throw new BulkheadConfigError(
        "RedisLeaseStore's client must be a Redis or a Cluster from ioredis, such as new Redis(url).",
      );
    }
    const { prefix, leaseDuration } = parseOptions(optionsSchema, options, 'RedisLeaseStore');
    const leaseMs = Math.ceil(leaseDuration);
    const channel = wakeUpChannel(prefix, this.owner);
    this.prefix = prefix;
    this.placeMs = Math.min(PLACE_MS, leaseMs);
    this.connection = new Connection(client);
    this.pingScript = this.connection.define(PING_SCRIPT);
    this.steps = new Steps(this.connection, { leaseMs, placeMs: this.placeMs, channel });
    this.held = new HeldLeases(this.connection, this.steps, { owner: this.owner, leaseMs });
    this.places = new Places(client, this.steps, channel);
  }

  /** Called by the registry: one attempt, in one round trip. */
  async acquire(request: LeaseRequest): Promise<LeaseResult> {
    const { places, held } = this;
    const { onRoom, alreadyRunning } = request;
    const lease = this.leaseFor(request);
    const { id, keys } = lease;

    if (onRoom !== undefined) places.listen(id, onRoom);
    held.expect(lease);
    let answer: Answer;
    try {
      answer = await this.steps.send(alreadyRunning ? 'hold' : onRoom === undefined ? 'try' : 'wait', lease);
    } catch (error) {
      places.stopListening(id);
      // After the client's own timeout, Redis may still run the script.
      held.release(lease).catch(() => {});
      throw error;
    }

    if (alreadyRunning || answer.outcome === GRANTED) {
      places.stopListening(id);
      if (!alreadyRunning) for (const key of keys) places.forget(key);
      held.add(lease);
      return { granted: true, release: () => held.release(lease) };
    }
    held.forget(lease);
    const refuser = answer.outcome;
    const reason = refuser === 1 ? 'cluster-full' : 'partition-full';
    if (onRoom === undefined) return { granted: false, reason };
    places.stand(keys[refuser - 1]!, id);
    return {
      granted: false,
      reason,
      retryAfterMs: Math.min(answer.ms, this.placeMs / ASKS_PER_PLACE),
      withdraw: () => places.withdraw({ ...lease, keys: keys.slice(0, refuser) }),
    };
  }

  /** Called by the registry while Redis is down. */
  async ping(compartment: string): Promise<void> {
    const key = compartmentKey(this.prefix, compartment);
    this.connection.followPrimary();
    await this.pingScript([key, `${key}:ping`], []);
  }

  /** Called by the registry. Closes the store's own connection. Calls that still run keep their leases. */
  async close(): Promise<void> {
    this.places.close();
    this.held.close();
  }

  private leaseFor(request: LeaseRequest): RedisLease {
    const { weight, limit, partition, partitionLimit, onLost } = request;
    const key = compartmentKey(this.prefix, request.compartment);
    const keys = partitionLimit === undefined ? [key] : [key, partitionKey(key, partition)];
    const limits = partitionLimit === undefined ? [limit] : [limit, partitionLimit];
    return { id: leaseId(this.owner, ++this.attempts, keys), weight, onLost, keys, limits };
  }
}
