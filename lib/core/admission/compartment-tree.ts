import { isDeepStrictEqual } from 'node:util';
import { shapeOf } from '../config/cluster.js';
import { BulkheadConfigError } from '../model/config-error.js';
import type { LeaseStore } from '../model/lease-store.js';
import type { CompartmentChanges } from '../model/options.js';
import { parseChanges } from '../config/changes.js';
import { didYouMean } from '../config/did-you-mean.js';
import { checkOptions, resolveHierarchy, type Definition, type Hierarchy } from '../config/hierarchy.js';
import { mergeSettings, toSettings, type PartialSettings, type Settings } from '../config/settings.js';
import { ConfiguredLimits } from '../limits/configured-limits.js';
import { describeOptions } from '../stats/change-record.js';
import { CompartmentNode } from './node.js';
import { RegistryContext } from './registry-context.js';
import { ShadowMode } from './shadow.js';

/** What lies on top of the configuration: the fleet's overrides. */
export interface Overlay {
  /** Called when the result is about to be put in force. With no override, it gives `configured` itself. */
  settingsOf(name: string, configured: Settings): Settings;
  /** The options of the whole compartment's override, as they were given. */
  optionsOf(name: string): CompartmentChanges | undefined;
  /** Until the override of the compartment or of this tenant expires, whichever is first. */
  msUntilExpiry(name: string, partition: string | undefined): number;
}

/** The compartments of one registry, and every change of their settings. */
export class CompartmentTree implements Hierarchy {
  readonly nodes = new Map<string, CompartmentNode>();
  readonly shadows = new Map<CompartmentNode, ShadowMode>();
  overlay: Overlay | undefined;
  onDefined: (() => void) | undefined;
  /** Each compartment's settings without overrides. Those in force are in its node. */
  private readonly configured = new Map<string, Settings>();
  /** Each compartment's limit before any `resize`, `configure` or override. */
  readonly definedLimits = new Map<string, number>();
  private readonly overridden = new Set<string>();
  private readonly configuredLimits = new ConfiguredLimits((name) => this.settingsOf(name)!);
  private readonly definitions = new Map<string, Definition>();
  private readonly shadowContext = new RegistryContext(true);

  constructor(
    readonly context: RegistryContext,
    readonly defaults: PartialSettings,
  ) {}

  get leaseStore(): LeaseStore | undefined {
    return this.context.leaseStore;
  }

  get hasLeaseStore(): boolean {
    return this.context.leaseStore !== undefined;
  }

  names(): string[] {
    return [...this.nodes.keys()];
  }

  /** Throws for an unknown name. */
  get(name: string): CompartmentNode {
    const node = this.nodes.get(name);
    if (node !== undefined) return node;
    throw new BulkheadConfigError(
      `There is no compartment '${name}'. Add it to compartments, or create it first.${didYouMean(String(name), this.names())}`,
    );
  }

  /** Without overrides. */
  settingsOf(name: string): Settings | undefined {
    return this.configured.get(name);
  }

  definitionOf(name: string): Definition {
    return this.definitions.get(name)!;
  }

  /** Adds compartments, or changes those whose decorators came to light late. If one is wrong, nothing changes. */
  define(definitions: ReadonlyMap<string, Definition>): void {
    const withChanges = [...definitions].map(([name, definition]): [string, Definition] => [
      name,
      { changes: this.definitions.get(name)?.changes, ...definition },
    ]);
    const resolved = resolveHierarchy(new Map(withChanges), this);
    for (const [name, settings] of resolved) this.checkFixedOptions(name, settings);
    for (const [name, definition] of withChanges) {
      this.definitions.set(name, definition);
      this.definedLimits.set(
        name,
        toSettings(mergeSettings(this.defaults, definition.options)).maxConcurrentCalls,
      );
    }
    this.context.scheduler.run(() => {
      for (const [name, settings] of resolved) {
        if (!this.nodes.has(name)) this.nodes.set(name, new CompartmentNode(name, this.context));
        this.configured.set(name, settings);
        this.refresh(name);
      }
      this.onDefined?.();
    });
  }

  configure({ name }: CompartmentNode, options: unknown): void {
    const definition = this.definitionOf(name);
    const optionPath = `${name}.configure`;
    const changes = { ...definition.changes, ...parseChanges(options, this.settingsOf(name)!, optionPath) };
    this.define(new Map([[name, { ...definition, optionPath, changes }]]));
    this.context.observers.announce({ type: 'configured', compartment: name });
    this.context.record.write(name, `was configured: ${describeOptions(options)}`);
  }

  /** Unlike `configure`, it may go below what is reserved, since it is the tool for an emergency. */
  resize(node: CompartmentNode, maxConcurrentCalls: number): void {
    const { name } = node;
    const definition = this.definitionOf(name);
    definition.changes = { ...definition.changes, maxConcurrentCalls };
    this.configured.set(name, { ...this.settingsOf(name)!, maxConcurrentCalls });
    this.context.scheduler.run(() => {
      this.refresh(name, true);
      const inForce = node.settings.maxConcurrentCalls;
      const hidden = inForce === maxConcurrentCalls ? '' : `, but an override keeps it at ${inForce}`;
      this.context.record.write(name, `was resized to ${maxConcurrentCalls}${hidden}.`);
    });
  }

  /** Throws what `configure` would, given the other compartments as they are in force. A limit of 0 is always allowed. */
  checkOverride({ name }: CompartmentNode, options: unknown): void {
    const definition = this.definitionOf(name);
    const optionPath = `${name}.override`;
    const given = parseChanges(options, this.settingsOf(name)!, optionPath);
    if (given.maxConcurrentCalls === 0) delete given.maxConcurrentCalls;
    const changes = { ...definition.changes, ...given };
    resolveHierarchy(new Map([[name, { ...definition, optionPath, changes }]]), {
      defaults: this.defaults,
      leaseStore: this.leaseStore,
      names: () => this.names(),
      settingsOf: (other) => (other === name ? this.settingsOf(name) : this.nodes.get(other)?.settings),
    });
  }

  /**
   * Throws if the override does not apply. Like `resize` it may go below what is reserved, so that the result does not
   * depend on the order in which a process learns of overrides.
   */
  withOverride(name: string, options: unknown): Settings {
    const configured = this.settingsOf(name)!;
    const definition = this.definitionOf(name);
    const optionPath = `${name}.override`;
    // Left unset if nobody gave it, so that it follows a cluster limit.
    const { maxConcurrentCalls } = {
      ...mergeSettings(this.defaults, definition.options),
      ...definition.changes,
    };
    const given = { ...configured, maxConcurrentCalls, ...parseChanges(options, configured, optionPath) };
    checkOptions(given, optionPath, this.leaseStore);
    return toSettings(given);
  }

  /** Puts the configuration in force, with the overrides on top. Call it within `scheduler.run`. */
  refresh(name: string, isResize = false): void {
    const node = this.nodes.get(name)!;
    const configured = this.settingsOf(name)!;
    const settings = this.overlay?.settingsOf(name, configured) ?? configured;
    this.configuredLimits.forget();
    if (settings === configured) this.overridden.delete(name);
    else this.overridden.add(name);
    // A change that an override hides can still make a waiter too large for good.
    if (isResize || settings !== configured || !isDeepStrictEqual(node.settings, settings))
      this.change(node, settings, isResize);
  }

  /** Applies the settings in force again, after a test has changed `enabled` or forced a refusal. */
  reapply(): void {
    this.context.scheduler.run(() => {
      for (const node of this.nodes.values()) if (node.parent === undefined) this.apply(node, node.settings);
    });
  }

  private change(node: CompartmentNode, settings: Settings, isResize: boolean): void {
    const before = node.settings as Settings | undefined;
    const { maxConcurrentCalls } = settings;
    if (isResize || (before !== undefined && before.maxConcurrentCalls !== maxConcurrentCalls))
      this.context.observers.announce({ type: 'resized', compartment: node.name, maxConcurrentCalls });
    this.apply(node, settings);
    // A reservation changes what the waiters of its siblings can ever get.
    const { parent } = node;
    if (
      parent !== undefined &&
      parent.queue.waiting > 0 &&
      settings.reservedCalls !== (before?.reservedCalls ?? 0)
    )
      this.apply(parent, parent.settings);
  }

  private apply(node: CompartmentNode, settings: Settings): void {
    const parent = settings.parent === undefined ? undefined : this.nodes.get(settings.parent);
    if (!this.context.enabled || settings.mode !== 'observe') this.shadows.delete(node);
    else if (!this.shadows.has(node)) this.shadows.set(node, new ShadowMode(node, this.shadowContext));
    const shadow = this.shadows.get(node);
    shadow?.configure(settings, parent);
    this.configuredLimits.forget();
    for (const each of shadow ? [node, shadow.node] : [node]) {
      each.limits.withoutOverrides = () =>
        this.overridden.size > 0 ? this.configuredLimits.of(each) : undefined;
      each.limits.msUntilOverrideEnds = ({ partition }) =>
        this.overlay?.msUntilExpiry(node.name, partition) ?? Infinity;
    }
    node.configure(settings, parent, shadow ?? parent?.shadow);
    for (const child of node.children) this.apply(child, child.settings);
  }

  /** Running calls and waiters were admitted under these, and could not be accounted for under others. */
  private checkFixedOptions(name: string, settings: Settings): void {
    const node = this.nodes.get(name);
    if (node === undefined || node.limits.slots.active + node.queue.waiting === 0) return;
    const fixed = ({ parent, mode, reentrant, cluster }: Settings): unknown[] => [
      parent,
      mode,
      reentrant,
      shapeOf(cluster),
    ];
    if (isDeepStrictEqual(fixed(node.settings), fixed(settings))) return;
    throw new BulkheadConfigError(
      `A class that was loaded late sets options of '${name}', which is in use. Move them to compartments.${name}.`,
    );
  }
}
