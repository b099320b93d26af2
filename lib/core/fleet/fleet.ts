import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import * as v from 'valibot';
import type { CompartmentTree } from '../admission/compartment-tree.js';
import { Reporter } from '../admission/reporter.js';
import { toPlainData } from '../config/overrides.js';
import { duration, optionsObject, parseOptions } from '../config/schema.js';
import { partitionLimits } from '../config/settings.js';
import type { FleetConnection, FleetStore } from '../model/fleet-store.js';
import type { FleetStatus, Override, OverrideOptions, ProcessStatus } from '../model/fleet.js';
import type { CompartmentChanges, PartitionLimits } from '../model/options.js';
import { withTimeout } from '../util/promises.js';
import { LONGEST_TIMER_MS } from '../util/timer.js';
import { isLive, keyOf, type FleetState } from './fleet-state.js';
import { ANSWER_TIMEOUT_MS, gatherStatus } from './fleet-status.js';
import { LiveOverrides } from './live-overrides.js';
import { MemoryFleetStore } from './memory-fleet-store.js';
import { encodeReport } from './report-format.js';
import { SharedPauses } from './shared-pauses.js';
import { StateSync } from './state-sync.js';

/** Often enough that a process which misses a message still follows within a second. */
const READ_EVERY_MS = 800;
const YEAR_MS = 365 * 86_400_000;

const tenant = v.optional(
  v.pipe(
    v.union([v.string(), v.number(), v.bigint()], "must be a tenant's key"),
    v.transform(String),
    v.maxLength(256, 'must have at most 256 characters'),
  ),
);
const clearSchema = optionsObject({ partition: tenant });
const overrideSchema = optionsObject({
  partition: tenant,
  ttl: v.optional(duration(1, 100 * YEAR_MS)),
  note: v.optional(v.string('must be a string')),
});

/** All processes that share a `fleetStore`, or with none this process alone. Get it from `registry.fleet`. */
export class Fleet {
  /** This process's `id` in `status().processes`. It is new at each start. */
  readonly processId = randomBytes(6).toString('hex');
  /** @internal */
  readonly reporter: Reporter;
  /** @internal Undefined without a store. */
  readonly pauses: SharedPauses | undefined;
  private readonly startedAt = Date.now();
  private readonly connection: FleetConnection;
  private readonly sync: StateSync;
  private readonly live: LiveOverrides;
  private applied: FleetState | undefined;
  private nextExpiry = Infinity;
  private expiryTimer: NodeJS.Timeout | undefined;
  private readTimer: NodeJS.Timeout | undefined;
  private gathering: Promise<FleetStatus> | undefined;

  /** @internal */
  constructor(
    private readonly tree: CompartmentTree,
    private readonly store: FleetStore | undefined,
  ) {
    const refresh = (): void => void this.sync.refresh().catch(() => {});
    const report = (): string => encodeReport(this.ownStatus());
    this.reporter = new Reporter(tree);
    tree.overlay = this.live = new LiveOverrides(tree, () => this.sync.time);
    this.connection =
      store?.join({ id: this.processId, onChange: refresh, report }) ?? new MemoryFleetStore();
    this.sync = new StateSync(this.connection, {
      onState: () => this.apply(),
      onStoreChanged: (error) => this.logStore(error),
    });
    tree.context.observers.add({ onClose: () => this.close() });
    if (store === undefined) return;
    tree.context.record.start();
    this.reporter.start();
    const pauses = (this.pauses = new SharedPauses(tree, this.sync));
    tree.onDefined = () => pauses.follow();
    this.readTimer = setInterval(() => (pauses.send(), refresh()), READ_EVERY_MS).unref();
    refresh();
  }

  /** Resolves once the stored overrides are in force here. Rejects if the store is down; they then follow when it is back. */
  ready(): Promise<void> {
    return this.sync.refresh();
  }

  /**
   * Changes a compartment as `configure` does, or one tenant's limits, in every process. It replaces the earlier
   * override of that compartment or tenant, and wins over `configure` and `resize`. It is in force here on return.
   */
  async override(
    compartment: string,
    options: CompartmentChanges | PartitionLimits,
    details: OverrideOptions = {},
  ): Promise<void> {
    const node = this.tree.get(compartment);
    const optionPath = `${compartment}.override`;
    const { partition, ttl, note } = parseOptions(overrideSchema, details, optionPath);
    if (partition === undefined) this.tree.checkOverride(node, options);
    else parseOptions(partitionLimits, options, optionPath);
    const entry = {
      kind: 'override',
      compartment,
      partition,
      options: toPlainData(options, optionPath),
      note,
    };
    await this.sync.update((state, time) => state.with(entry, time, ttl));
  }

  /** Ends the override of a compartment, or of one of its tenants. Resolves to whether there was one. */
  async clear(compartment: string, details: Pick<OverrideOptions, 'partition'> = {}): Promise<boolean> {
    const { partition } = parseOptions(clearSchema, details, `${compartment}.clear`);
    const key = { kind: 'override', compartment, partition };
    let wasLive = false;
    await this.sync.update((state, time) => {
      const entry = state.entries.get(keyOf(key));
      // An override of a compartment that this process lacks can still be cleared.
      if (entry === undefined) this.tree.get(compartment);
      wasLive ||= entry !== undefined && isLive(entry, time);
      // Recorded in any case, since a store that has just come back empty may be about to get it back.
      return state.with({ ...key, ended: true }, time);
    });
    return wasLive;
  }

  /** The overrides in force, oldest first. While the store is down, those that this process knows. */
  async overrides(): Promise<Override[]> {
    const { sync } = this;
    if (sync.error === undefined)
      await withTimeout(sync.refresh(), ANSWER_TIMEOUT_MS, () => {}).catch(() => {});
    const overrides = sync.state
      .live('override', sync.time)
      .sort((a, b) => a.version - b.version)
      .map(({ compartment, partition, options, note, createdAt, expiresAt }) => ({
        compartment,
        partition,
        options,
        note,
        createdAt,
        expiresAt,
      }));
    return JSON.parse(JSON.stringify(overrides)) as Override[];
  }

  /** Every process that answers within 400 ms, and their sums. It never rejects, and holds tenants' keys. */
  async status(): Promise<FleetStatus> {
    if (this.store === undefined)
      return { ...(await gatherStatus(this.connection, this.ownStatus())), store: 'none' };
    // Callers share one round, since it costs every process something.
    return (this.gathering ??= gatherStatus(this.connection, this.ownStatus()).finally(
      () => (this.gathering = undefined),
    ));
  }

  private ownStatus(): ProcessStatus {
    return {
      id: this.processId,
      hostname: hostname(),
      pid: process.pid,
      startedAt: this.startedAt,
      eventLoop: this.tree.context.loop?.status,
      skipped: this.live.skipped,
      compartments: this.reporter.compartments(),
    };
  }

  private apply(): void {
    const { state, time } = this.sync;
    if (state !== this.applied || time >= this.nextExpiry) {
      const entries = state.live('override', time);
      this.applied = state;
      this.nextExpiry = Math.min(...entries.map(({ expiresAt = Infinity }) => expiresAt));
      this.live.update(entries);
      this.pauses?.follow();
    }
    clearTimeout(this.expiryTimer);
    if (this.nextExpiry === Infinity) return;
    const ms = Math.min(Math.ceil(this.nextExpiry - time), LONGEST_TIMER_MS);
    this.expiryTimer = setTimeout(() => this.apply(), ms).unref();
  }

  private logStore(error: Error | undefined): void {
    const { log, phase } = this.tree.context;
    if (phase === 'closed') return;
    if (error === undefined) log.write('warn', 'The fleet store is back.');
    else log.write('warn', 'This process keeps the overrides that it has.', error.message);
  }

  private close(): void {
    clearInterval(this.readTimer);
    clearTimeout(this.expiryTimer);
    this.reporter.stop();
    this.connection.close();
  }
}
