import type { InjectionToken, Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { isThenable } from '../../core/util/promises.js';
import { RUNTIME } from '../tokens.js';

const isClass = (value: unknown): value is Type =>
  typeof value === 'function' && value.prototype !== undefined;

/** Without reading a property, since a provider may be a proxy that objects to that. */
export function classOf(instance: unknown): Type | undefined {
  const type: unknown =
    typeof instance === 'object' && instance !== null
      ? Object.getPrototypeOf(instance)?.constructor
      : undefined;
  return isClass(type) ? type : undefined;
}

/** What we need to know of Nest's container. All use of its internals is here. */
export class Container {
  constructor(private readonly modules: ModulesContainer) {}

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
    return this.wrappers.flatMap((wrapper) => [
      wrapper.instance,
      ...wrapper.getStaticTransientInstances().map((held) => held?.instance),
    ]);
  }

  countModules(type: Type): number {
    return [...this.modules.values()].filter(({ metatype }) => metatype === type).length;
  }

  /** Hands over what each factory makes from now on, request-scoped ones too, and what running ones are about to. */
  onFactoryProduct(adopt: (instance: unknown) => void): void {
    const pass = (instance: unknown): unknown => (adopt(instance), instance);
    for (const wrapper of this.wrappers) {
      if (!wrapper.isFactory || wrapper.isAlias) continue;
      const factory = wrapper.metatype as (...args: unknown[]) => unknown;
      wrapper.metatype = (...args: unknown[]): unknown => {
        const product = factory(...args);
        return isThenable(product) ? product.then(pass) : pass(product);
      };
      // A mistake found here is found again, and thrown, when the module is initialised.
      wrapper.settlementSignal
        ?.asPromise()
        .then(() => adopt(wrapper.instance))
        .catch(() => {});
    }
  }

  /** Nest remembers which properties a scoped class injects, and may have looked before `endpoints` added ours. */
  refreshInjection(types: Type[]): void {
    const runtime = this.wrappers.find(({ token }) => token === RUNTIME)!;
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
    const { ownModule } = this;
    if (!ownModule.hasProvider(token)) ownModule.addProvider({ provide: token, useValue: value });
    ownModule.exports.add(token);
  }

  stopExporting(token: InjectionToken): void {
    this.ownModule.exports.delete(token);
  }

  private get ownModule(): Module {
    return [...this.modules.values()].find((module) => module.hasProvider(RUNTIME))!;
  }

  private get wrappers(): InstanceWrapper[] {
    return [...this.modules.values()].flatMap(({ providers, controllers, injectables }) => [
      ...providers.values(),
      ...controllers.values(),
      ...injectables.values(),
    ]);
  }
}
