import { isDeepStrictEqual } from 'node:util';
import { BulkheadConfigError } from '../model/config-error.js';
import { parseChanges } from '../config/changes.js';
import { resolveHierarchy, type Definition, type Hierarchy } from '../config/hierarchy.js';
import type { PartialSettings, Settings } from '../config/settings.js';
import { CompartmentNode } from './node.js';
import { RegistryContext } from './registry-context.js';
import { ShadowMode } from './shadow.js';

/** The compartments of one registry, and every change of their settings. */
export class CompartmentTree implements Hierarchy {
  readonly nodes = new Map<string, CompartmentNode>();
  readonly shadows = new Map<CompartmentNode, ShadowMode>();
  private readonly definitions = new Map<string, Definition>();
  private readonly shadowContext = new RegistryContext(true);

  constructor(
    readonly context: RegistryContext,
    readonly defaults: PartialSettings,
  ) {}

  get hasLeaseStore(): boolean {
    return this.context.leaseStore !== undefined;
  }

  names(): string[] {
    return [...this.nodes.keys()];
  }

  settingsOf(name: string): Settings | undefined {
    return this.nodes.get(name)?.settings;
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
    for (const [name, definition] of withChanges) this.definitions.set(name, definition);
    this.context.scheduler.run(() => {
      for (const [name, settings] of resolved) {
        if (!this.nodes.has(name)) this.nodes.set(name, new CompartmentNode(name, this.context));
        const node = this.nodes.get(name)!;
        if (!isDeepStrictEqual(node.settings, settings)) this.change(node, settings);
      }
    });
  }

  configure({ name, settings }: CompartmentNode, options: unknown): void {
    const definition = this.definitionOf(name);
    const optionPath = `${name}.configure`;
    const changes = { ...definition.changes, ...parseChanges(options, settings, optionPath) };
    this.define(new Map([[name, { ...definition, optionPath, changes }]]));
  }

  /** Unlike `configure`, it may go below what is reserved, since it is the tool for an emergency. */
  resize(node: CompartmentNode, maxConcurrentCalls: number): void {
    const definition = this.definitionOf(node.name);
    definition.changes = { ...definition.changes, maxConcurrentCalls };
    this.context.scheduler.run(() => this.change(node, { ...node.settings, maxConcurrentCalls }, true));
  }

  /** Applies the settings in force again, after a test has changed `enabled` or forced a refusal. */
  reapply(): void {
    this.context.scheduler.run(() => {
      for (const node of this.nodes.values()) if (node.parent === undefined) this.apply(node, node.settings);
    });
  }

  private change(node: CompartmentNode, settings: Settings, isResize = false): void {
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
      !cluster,
    ];
    if (isDeepStrictEqual(fixed(node.settings), fixed(settings))) return;
    throw new BulkheadConfigError(
      `A class that was loaded late sets options of '${name}', which is in use. Move them to compartments.${name}.`,
    );
  }
}
