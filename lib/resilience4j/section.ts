import { BulkheadConfigError } from '../core/model/config-error.js';
import { didYouMean } from '../core/config/did-you-mean.js';
import { describeValue } from '../core/util/describe-value.js';
import type { SectionName, Settings } from './settings.js';

const LONGEST_CHAIN = 100;

/** A config or an instance. */
export interface Entry {
  settings: Settings;
  /** Where the file gives each setting. */
  keys: Partial<Record<keyof Settings, string>>;
}

/** One section under `resilience4j`, and the way its instances inherit from its configs. */
export class Section {
  readonly configs = new Map<string, Entry>();
  readonly instances = new Map<string, Entry>();

  constructor(readonly name: SectionName) {}

  /** Each instance, with all that it inherits. */
  resolveInstances(): [string, Entry][] {
    return Array.from(this.instances, ([name, instance]) => {
      const namesake = this.name === 'circuitbreaker' ? this.configs.get(name) : undefined;
      return [name, this.inherit(instance, namesake ?? this.configs.get('default'))];
    });
  }

  /** `configs.default`, with all that it inherits. */
  resolveDefault(): Entry | undefined {
    const config = this.configs.get('default');
    return config && this.inherit(config, undefined);
  }

  private inherit(entry: Entry, implicitBase: Entry | undefined): Entry {
    const chain = [entry];
    for (let base = this.baseOf(entry) ?? implicitBase; base; base = this.nextBase(base, chain)) {
      if (chain.includes(base) || chain.length > LONGEST_CHAIN)
        throw new BulkheadConfigError(
          `${chain.at(-1)!.keys.baseConfig} leads in a circle, or through over ${LONGEST_CHAIN} configs. Remove it.`,
        );
      chain.push(base);
    }
    return chain.reduce((nearer, farther) => ({
      settings: { ...farther.settings, ...nearer.settings },
      keys: { ...farther.keys, ...nearer.keys },
    }));
  }

  private nextBase(config: Entry, chain: Entry[]): Entry | undefined {
    // In resilience4j a bulkhead's named config builds on configs.default, and a breaker's does not.
    const fallback = this.name === 'circuitbreaker' ? undefined : this.configs.get('default');
    return this.baseOf(config) ?? (fallback && !chain.includes(fallback) ? fallback : undefined);
  }

  private baseOf({ settings: { baseConfig }, keys }: Entry): Entry | undefined {
    if (baseConfig === undefined) return undefined;
    const base = this.configs.get(baseConfig);
    if (base) return base;
    throw new BulkheadConfigError(
      `${keys.baseConfig} is ${describeValue(baseConfig)}, which is not under resilience4j.${this.name}.configs.${didYouMean(baseConfig, this.configs.keys())}`,
    );
  }
}
