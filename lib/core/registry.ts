import type { Observable } from 'rxjs';
import { CompartmentTree } from './admission/compartment-tree.js';
import { RegistryContext } from './admission/registry-context.js';
import { runAs } from './admission/run-as.js';
import { Shutdown } from './admission/shutdown.js';
import { Compartment } from './compartment.js';
import { BulkheadConfigError } from './model/config-error.js';
import type { BulkheadEvent } from './model/events.js';
import { Fleet } from './fleet/fleet.js';
import type { BulkheadRegistryOptions, CompartmentOptions, RunAsOptions } from './model/options.js';
import { nonEmptyText, optionsObject, parseOptions } from './config/schema.js';
import { compartmentSchema, registryEntries } from './config/settings.js';
import type { CompartmentStatus, EventLoopStatus, StatusOptions } from './model/status.js';
import { SafeObservable } from './util/safe-observable.js';

export type { Fleet };

const registrySchema = optionsObject(registryEntries);

/** Owns a set of compartments. It needs no Nest application; inside one, inject it. */
export class BulkheadRegistry {
  /** What happens in every compartment. It costs nothing while nobody listens, and completes after `close`. */
  readonly events: Observable<BulkheadEvent>;
  /** Overrides and status across all processes that share a `fleetStore`, or with none for this process. */
  readonly fleet: Fleet;
  /** @internal */
  readonly tree: CompartmentTree;
  /** @internal */
  readonly shutdown: Shutdown;
  private readonly compartments = new Map<string, Compartment>();

  constructor(options: BulkheadRegistryOptions = {}) {
    const { defaults, compartments, leaseStore, fleetStore, eventLoop, shutdownTimeout, enabled } =
      parseOptions(registrySchema, options, '');
    const context = new RegistryContext(enabled, leaseStore);
    if (enabled && eventLoop) context.watchEventLoop(eventLoop.maxDelay);
    this.tree = new CompartmentTree(context, defaults);
    this.shutdown = new Shutdown(this.tree, shutdownTimeout);
    this.events = new SafeObservable(context.onListenerError, (subscriber) => {
      const next = (event: BulkheadEvent): void => subscriber.next(event);
      return context.observers.add({
        onChange: next,
        onSlowPathCall: next,
        onEveryCall: next,
        onClose: () => subscriber.complete(),
      });
    });
    this.tree.define(
      new Map(
        [...compartments].map(([name, given]) => [
          name,
          { options: given, optionPath: `compartments.${name}` },
        ]),
      ),
    );
    // Last, so that a mistake in the options leaves no connection behind.
    this.fleet = new Fleet(this.tree, fleetStore);
  }

  /** @internal */
  get names(): string[] {
    return this.tree.names();
  }

  has(name: string): boolean {
    return this.tree.nodes.has(name);
  }

  /** Throws `BulkheadConfigError` for an unknown name. */
  get(name: string): Compartment {
    const known = this.compartments.get(name);
    if (known !== undefined) return known;
    const compartment = new Compartment(this.tree.get(name), this.tree);
    this.compartments.set(name, compartment);
    return compartment;
  }

  /** Adds a compartment, on top of `defaults`. Throws `BulkheadConfigError` if the name is taken. */
  create(name: string, options: CompartmentOptions = {}): Compartment {
    parseOptions(nonEmptyText, name, "A compartment's name");
    if (this.has(name)) {
      throw new BulkheadConfigError(
        `There is already a compartment '${name}'. Use get('${name}'), or choose another name.`,
      );
    }
    const optionPath = `compartments.${name}`;
    this.tree.define(
      new Map([[name, { options: parseOptions(compartmentSchema, options, optionPath), optionPath }]]),
    );
    return this.get(name);
  }

  /** Runs `work`, whose calls inherit from `call` and from nothing around it. It takes no slot. For a job or a script. */
  runAs<T>(call: RunAsOptions, work: () => T): T {
    return runAs(call, work);
  }

  status(options?: StatusOptions): Record<string, CompartmentStatus> {
    return Object.fromEntries(this.names.map((name) => [name, this.get(name).status(options)]));
  }

  /** The event loop of the whole process. Undefined without the `eventLoop` option. */
  eventLoopStatus(): EventLoopStatus | undefined {
    return this.tree.context.loop?.status;
  }

  /** Refuses new calls and waiters, and waits for running calls. It takes at most `shutdownTimeout`. */
  close(): Promise<void> {
    const { shutdown } = this;
    const { pauses } = this.fleet;
    if (pauses === undefined) return shutdown.close();
    // A script may pause the fleet and close at once, and the last call may get a Retry-After.
    return shutdown.close().then(() => pauses.sending && shutdown.within(pauses.sending));
  }
}
