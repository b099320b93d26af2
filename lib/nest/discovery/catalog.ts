import { isDeepStrictEqual } from 'node:util';
import { Logger, type Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Definition } from '../../core/config/hierarchy.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { describeValue } from '../../core/util/describe-value.js';
import { mergeSettings, toSettings, type PartialSettings } from '../../core/config/settings.js';

type Tree = BulkheadRegistry['tree'];

/** What to do about a parent or a lease store that the registry lacks, as it may in a unit test. */
export type WhenMissing = 'throw' | 'warn' | 'ignore';

/**
 * What every source says of each compartment. The later wins: `'*'`, decorators, `compartments`, its endpoint, and
 * what the registry had before any of them named it.
 */
export class Catalog {
  private readonly fromWildcard = new Map<string, Definition>();
  private readonly fromDecorators = new Map<string, Definition[]>();
  private readonly fromReplacedDecorators = new Map<string, Definition[]>();
  private readonly fromEndpoints = new Map<string, Definition>();
  private readonly fromRegistry = new Map<string, Definition | undefined>();
  private readonly ownersOfGeneratedNames = new Map<string, Type>();
  private readonly changed: Set<string>;

  constructor(
    private readonly fromModule: ReadonlyMap<string, PartialSettings>,
    private readonly tree: Tree,
    private readonly whenMissing: WhenMissing,
  ) {
    this.changed = new Set(fromModule.keys());
  }

  /** Names that something gives options or an entry. */
  get configuredNames(): string[] {
    const withOptions = [...this.fromDecorators.keys()].filter((name) =>
      this.decoratorsOf(name).some(({ options }) => Object.keys(options).length > 0),
    );
    return [
      ...this.tree.names().filter((name) => !this.fromRegistry.has(name) || this.fromRegistry.get(name)),
      ...this.fromModule.keys(),
      ...this.fromEndpoints.keys(),
      ...this.fromWildcard.keys(),
      ...withOptions,
    ];
  }

  get names(): string[] {
    return [...new Set([...this.configuredNames, ...this.fromDecorators.keys()])];
  }

  moduleEntry(name: string): PartialSettings | undefined {
    return this.fromModule.get(name);
  }

  /** After start-up a clash of names gets a number, since an error would then fail the class's every call. */
  generateName(type: Type, key: string, atStartup: boolean): string {
    const plain = `${type.name}.${key}`;
    let name = plain;
    for (let use = 2; (this.ownersOfGeneratedNames.get(name) ?? type) !== type; use++)
      name = `${plain} #${use}`;
    if (atStartup && name !== plain) {
      throw new BulkheadConfigError(
        `Two classes are called ${type.name}, so their methods would share the compartment '${plain}'. Give one @Bulkhead a name.`,
      );
    }
    this.ownersOfGeneratedNames.set(name, type);
    return name;
  }

  addDecorator(name: string, definition: Definition): void {
    const earlier = this.fromDecorators.get(name) ?? [];
    for (const other of earlier) checkAgreement(name, other, definition);
    this.fromDecorators.set(name, [...earlier, definition]);
    this.changed.add(name);
  }

  /** One that an endpoint's entry replaced. It makes no compartment, but others who use the name keep its options. */
  addReplacedDecorator(name: string, definition: Definition): void {
    this.fromReplacedDecorators.set(name, [...(this.fromReplacedDecorators.get(name) ?? []), definition]);
  }

  addEndpoint(name: string, definition: Definition, isDefault: boolean): void {
    (isDefault ? this.fromWildcard : this.fromEndpoints).set(name, definition);
    this.changed.add(name);
  }

  /** The definitions that have changed since this was last called. */
  takeChanges(): Map<string, Definition> {
    const changes = new Map<string, Definition>();
    for (const name of this.changed) {
      if (!this.fromRegistry.has(name))
        this.fromRegistry.set(name, this.tree.nodes.has(name) ? this.tree.definitionOf(name) : undefined);
      const definition = this.definitionOf(name);
      changes.set(name, this.whenMissing === 'throw' ? definition : this.withoutMissing(name, definition));
    }
    this.changed.clear();
    return changes;
  }

  private decoratorsOf(name: string): Definition[] {
    return [...(this.fromReplacedDecorators.get(name) ?? []), ...(this.fromDecorators.get(name) ?? [])];
  }

  private definitionOf(name: string): Definition {
    const entry = this.fromModule.get(name);
    const sources = [
      this.fromWildcard.get(name),
      ...this.decoratorsOf(name),
      entry && { options: entry, optionPath: `compartments.${name}` },
      this.fromEndpoints.get(name),
      this.fromRegistry.get(name),
    ].filter((source) => source !== undefined);
    // What can still be wrong with it mostly concerns its parent, so errors point to whoever named that.
    const { optionPath } = sources.findLast(({ options }) => options.parent !== undefined) ?? sources.at(-1)!;
    const isDiscovered = sources.length === 1 && this.fromWildcard.has(name);
    return { options: mergeSettings(...sources.map(({ options }) => options)), optionPath, isDiscovered };
  }

  /** Keeps the compartment's own limits where its parent or its lease store is missing. */
  private withoutMissing(name: string, definition: Definition): Definition {
    const options = { ...definition.options };
    const missing: string[] = [];
    if (options.parent !== undefined && !this.names.includes(options.parent)) {
      options.parent = options.reservedCalls = undefined;
      missing.push('parent');
    }
    if (options.cluster !== undefined && !this.tree.hasLeaseStore) {
      const { maxConcurrentCalls } = toSettings(options);
      options.maxConcurrentCalls = Math.min(
        maxConcurrentCalls,
        options.cluster.maxConcurrentCalls ?? Infinity,
      );
      options.quota ??= options.cluster.quota;
      options.cluster = undefined;
      missing.push('cluster');
    }
    if (missing.length > 0 && this.whenMissing === 'warn') {
      new Logger('Bulkhead').warn(
        `Compartment '${name}' has only its own limits, without its ${missing.join(' and ')}, because it runs without the options of BulkheadModule.`,
      );
    }
    return { ...definition, options: mergeSettings(options) };
  }
}

function checkAgreement(name: string, first: Definition, second: Definition): void {
  for (const [key, value] of Object.entries(second.options)) {
    const other = first.options[key as keyof PartialSettings];
    if (other === undefined || isDeepStrictEqual(other, value)) continue;
    throw new BulkheadConfigError(
      `Two decorators disagree about '${name}': ${first.optionPath}.${key} is ${describeValue(other)}, but ` +
        `${second.optionPath}.${key} is ${describeValue(value)}. Set it once, in compartments.${name}.`,
    );
  }
}
