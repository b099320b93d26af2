import { isDeepStrictEqual } from 'node:util';
import type { Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Definition } from '../../core/config/hierarchy.js';
import { describeValue } from '../../core/util/describe-value.js';
import { mergeSettings, type PartialSettings } from '../../core/config/settings.js';

/** What every source says of each compartment: `'*'`, then decorators, then `compartments`, then its endpoint. */
export class Catalog {
  private readonly fromWildcard = new Map<string, Definition>();
  private readonly fromDecorators = new Map<string, Definition[]>();
  private readonly fromReplacedDecorators = new Map<string, Definition[]>();
  private readonly fromEndpoints = new Map<string, Definition>();
  private readonly ownersOfGeneratedNames = new Map<string, Type>();
  private readonly changed: Set<string>;

  constructor(private readonly fromModule: ReadonlyMap<string, PartialSettings>) {
    this.changed = new Set(fromModule.keys());
  }

  /** Names that something gives options or an entry. */
  get configuredNames(): string[] {
    const withOptions = [...this.fromDecorators.keys()].filter((name) =>
      this.decoratorsOf(name).some(({ options }) => Object.keys(options).length > 0),
    );
    return [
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

  generateName(type: Type, key: string): string {
    const name = `${type.name}.${key}`;
    if ((this.ownersOfGeneratedNames.get(name) ?? type) !== type) {
      throw new BulkheadConfigError(
        `Two classes are called ${type.name}, so their methods would share the compartment '${name}'. Give one @Bulkhead a name.`,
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
    const changes = new Map([...this.changed].map((name) => [name, this.definitionOf(name)]));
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
    ].filter((source) => source !== undefined);
    // What can still be wrong with it mostly concerns its parent, so errors point to whoever named that.
    const { optionPath } = sources.findLast(({ options }) => options.parent !== undefined) ?? sources.at(-1)!;
    const isDiscovered = sources.length === 1 && this.fromWildcard.has(name);
    return { options: mergeSettings(...sources.map(({ options }) => options)), optionPath, isDiscovered };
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
