import { DiscoveryService, type ModulesContainer } from '@nestjs/core';
import { isThenable } from '../../core/util/promises.js';

export { classOf } from '../reflection.js';

/** The providers that Nest does not construct itself, and so injects nothing into. */
export class Container {
  constructor(private readonly modules: ModulesContainer) {}

  get instances(): unknown[] {
    return this.wrappers.map(({ instance }) => instance);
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

  private get wrappers(): ReturnType<DiscoveryService['getProviders']> {
    return new DiscoveryService(this.modules).getProviders();
  }
}
