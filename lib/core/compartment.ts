import { isObservable, type Observable } from 'rxjs';
import type { ActivePermit } from './admission/active-permit.js';
import { submit, takeIfFree } from './admission/admit.js';
import { buildCall } from './admission/build-call.js';
import type { CompartmentTree } from './admission/compartment-tree.js';
import type { CompartmentNode } from './admission/node.js';
import { pause, resume } from './admission/pausing.js';
import { partitionStatusOf, statusOf } from './admission/status.js';
import { toPartitionKey } from './config/call-options.js';
import { BulkheadConfigError } from './model/config-error.js';
import { mapIterable, mapObservable, type MapOptions } from './map.js';
import type { CallOptions, CompartmentChanges } from './model/options.js';
import type { Duration } from './model/duration.js';
import type { Permit } from './model/permit.js';
import { duration, optionsObject, parseOptions, wholeNumber } from './config/schema.js';
import type { CompartmentStatus, PartitionStatus, StatusOptions } from './model/status.js';

const resizeSchema = optionsObject({ maxConcurrentCalls: wholeNumber(0) });
const pauseSchema = duration(0, Number.MAX_SAFE_INTEGER);

function handOver(permit: ActivePermit): Permit {
  permit.call.group?.acquired.add(permit);
  return permit;
}

/** A named share of capacity, with a bounded queue. Get one from a `BulkheadRegistry` or with `@InjectCompartment`. */
export class Compartment {
  readonly name: string;
  /** @internal */
  readonly node: CompartmentNode;
  /** @internal */
  readonly tree: CompartmentTree;

  /** @internal */
  constructor(node: CompartmentNode, tree: CompartmentTree) {
    this.name = node.name;
    this.node = node;
    this.tree = tree;
  }

  /** Runs `work` in a slot, synchronously if there is room. Rejects with `BulkheadFullException` if it is refused. */
  execute<T>(work: (permit: Permit) => T, call?: CallOptions): Promise<Awaited<T>> {
    try {
      return submit(this.node, buildCall(this.node, call), work, true) as Promise<Awaited<T>>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Takes a slot, waiting if the options allow it. Release the permit when the work ends. */
  async acquire(call?: CallOptions): Promise<Permit> {
    return submit(this.node, buildCall(this.node, call), handOver, false);
  }

  /** Takes a slot if one is free now, and otherwise counts a rejection. Not for compartments with a cluster limit. */
  tryAcquire(call?: CallOptions): Permit | undefined {
    const { node } = this;
    // By the settings, so that what works in observe mode also works once it is enforced.
    if (node.lineage.some(({ settings }) => settings.cluster !== undefined)) {
      throw new BulkheadConfigError(
        `tryAcquire cannot ask the store for the cluster limit of '${this.name}'. Use acquire or execute.`,
      );
    }
    const permit = takeIfFree(node, buildCall(node, call, { hasFallback: true }));
    return permit && handOver(permit);
  }

  /** Runs `work` for each item of an Observable, and emits the results as they finish. Items wait in the queue. */
  map<Item, Result>(
    source: Observable<Item>,
    work: (item: Item, permit: Permit) => Result | PromiseLike<Result>,
    options?: MapOptions<Item>,
  ): Observable<Result>;
  /** Runs `work` for each item, and yields the results as they finish. It pulls items only as slots free up. */
  map<Item, Result>(
    source: Iterable<Item> | AsyncIterable<Item>,
    work: (item: Item, permit: Permit) => Result | PromiseLike<Result>,
    options?: MapOptions<Item>,
  ): AsyncGenerator<Result, void, undefined>;
  map<Item, Result>(
    source: Observable<Item> | Iterable<Item> | AsyncIterable<Item>,
    work: (item: Item, permit: Permit) => Result | PromiseLike<Result>,
    options: MapOptions<Item> = {},
  ): Observable<Result> | AsyncGenerator<Result, void, undefined> {
    return isObservable(source)
      ? mapObservable(this.node, source as Observable<Item>, work, options)
      : mapIterable(this.node, source, work, options);
  }

  /** Changes the limit, also to 0. Running calls finish, and waiters start as room appears. */
  resize(options: { maxConcurrentCalls: number | string }): void {
    this.tree.resize(
      this.node,
      parseOptions(resizeSchema, options, `${this.name}.resize`).maxConcurrentCalls,
    );
  }

  /**
   * Changes options in place, all or nothing. Waiters, running calls, totals, spent quota and an open breaker stay.
   * `parent`, `mode` and `reentrant` cannot change; of `cluster`, only its numbers can.
   */
  configure(options: CompartmentChanges): void {
    this.tree.configure(this.node, options);
  }

  /** Starts no call here or in a child for this long. Those that cannot wait it out are refused as `paused`. */
  pause(length: Duration): void {
    pause(this.node, parseOptions(pauseSchema, length, `${this.name}.pause's duration`));
  }

  /** Ends a pause, also one that `obeyRetryAfter` began. */
  resume(): void {
    resume(this.node);
  }

  status(options?: StatusOptions): CompartmentStatus {
    return statusOf(this.node, options);
  }

  /** One tenant's plan, limits and use. Asking changes nothing. */
  partitionStatus(key: string): PartitionStatus {
    return partitionStatusOf(this.node, toPartitionKey(key) ?? key);
  }
}
