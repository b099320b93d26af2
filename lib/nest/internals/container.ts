import type { InjectionToken, Type } from '@nestjs/common';
import { ApplicationConfig, ModuleRef, type ModulesContainer } from '@nestjs/core';
import { classOf, isClass } from '../reflection.js';
import { RUNTIME } from '../tokens.js';
import { injectedTokens } from './injected-tokens.js';

type Module = NonNullable<ReturnType<ModulesContainer['get']>>;
type Wrapper = NonNullable<ReturnType<Module['providers']['get']>>;

function instancesOf(wrapper: Wrapper): unknown[] {
  try {
    return [wrapper.instance, ...wrapper.getStaticTransientInstances().map((held) => held?.instance)];
  } catch {
    // Nest 11.0 throws for a provider whose constructor has thrown.
    return [];
  }
}

/** What we need of Nest's container. `DiscoveryService` lists no guards, pipes or interceptors, so it is read directly. */
export class Container {
  readonly hasBulkheadModule: boolean;

  constructor(readonly modules: ModulesContainer) {
    this.hasBulkheadModule = this.ownModule !== undefined;
  }

  get isTestingModule(): boolean {
    return [...this.modules.values()].some(({ name }) => name === 'RootTestModule');
  }

  get moduleRef(): ModuleRef {
    return this.builtIn(ModuleRef);
  }

  get config(): ApplicationConfig {
    return this.builtIn(ApplicationConfig);
  }

  get controllers(): Type[] {
    const wrappers = [...this.modules.values()].flatMap((module) => [...module.controllers.values()]);
    return [...new Set(wrappers.map(({ metatype }) => metatype).filter(isClass))];
  }

  /** The classes that Nest itself constructs, and so injects into. */
  get constructedClasses(): Type[] {
    return this.wrappers
      .filter((wrapper) => !wrapper.isNotMetatype)
      .map(({ metatype }) => metatype)
      .filter(isClass);
  }

  /** Also those of values, and those that a factory's token promises. */
  get knownClasses(): Type[] {
    const others = this.wrappers.filter((wrapper) => wrapper.isNotMetatype && !wrapper.isAlias);
    return [
      ...this.constructedClasses,
      ...others.map((wrapper) => classOf(wrapper.instance) ?? wrapper.token).filter(isClass),
    ];
  }

  get instances(): unknown[] {
    return this.wrappers.flatMap(instancesOf);
  }

  provides(token: InjectionToken): boolean {
    return this.wrappers.some((wrapper) => wrapper.token === token);
  }

  countModules(type: Type): number {
    return [...this.modules.values()].filter(({ metatype }) => metatype === type).length;
  }

  /** The tokens under which the instance is provided. */
  tokensOf(instance: object): unknown[] {
    return this.wrappers
      .filter((wrapper) => instancesOf(wrapper).includes(instance))
      .map(({ token }) => token);
  }

  /** The token, and all that it injects at any depth. Providers of one token in several modules count as one. */
  dependenciesOf(token: unknown): Set<unknown> {
    const { wrappers } = this;
    const found = new Set([token]);
    for (const next of found) {
      for (const { inject, metatype } of wrappers.filter((wrapper) => wrapper.token === next)) {
        const ofFactory = inject?.map((given) => (typeof given === 'object' ? given.token : given));
        for (const needed of ofFactory ?? (isClass(metatype) ? injectedTokens(metatype) : []))
          found.add(needed);
      }
    }
    return found;
  }

  /** Nest remembers which properties a scoped class injects, and may have looked before `endpoints` added ours. */
  refreshInjection(types: Type[]): void {
    const runtime = this.ownModule!.getProviderByKey(RUNTIME);
    for (const wrapper of this.wrappers) {
      const remembered = types.includes(wrapper.metatype as Type)
        ? wrapper.getPropertiesMetadata()
        : undefined;
      if (remembered && !remembered.some(({ key }) => key === RUNTIME))
        wrapper.addPropertiesMetadata(RUNTIME, runtime);
    }
  }

  /** Exports a value from our global module, after Nest has scanned it. */
  export(token: InjectionToken, value: unknown): void {
    const module = this.ownModule!;
    if (!module.hasProvider(token)) module.addProvider({ provide: token, useValue: value });
    module.exports.add(token);
  }

  stopExporting(token: InjectionToken): void {
    this.ownModule!.exports.delete(token);
  }

  /** Nest gives every module these. */
  private builtIn<T>(token: InjectionToken<T>): T {
    const [first] = this.modules.values();
    return (this.ownModule ?? first!).getProviderByKey<T>(token).instance;
  }

  /** A testing module's `useMocker` puts its mocks in Nest's core module. */
  private get ownModule(): Module | undefined {
    return [...this.modules.values()].find(
      (module) => module.name !== 'InternalCoreModule' && module.hasProvider(RUNTIME),
    );
  }

  private get wrappers(): Wrapper[] {
    return [...this.modules.values()].flatMap(({ providers, controllers, injectables }) => [
      ...providers.values(),
      ...controllers.values(),
      ...injectables.values(),
    ]);
  }
}
