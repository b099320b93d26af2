import type { Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { BulkheadRegistry } from '../../core/registry.js';
import { parseOptions } from '../../core/config/schema.js';
import { classDeclarations } from '../decorators/class-methods.js';
import { isDecorated } from '../decorators/guarded-method.js';
import { findEntryPoints } from '../runtime/entry-points.js';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import {
  compartmentProviders,
  compartmentToken,
  namesInjectedBy,
} from '../decorators/inject-compartment.decorator.js';
import { moduleSchema, type BulkheadModuleOptions } from '../options.js';
import { RUNTIME } from '../tokens.js';
import { pinOwnResponses } from '../transports/http.js';
import { classOf, type Container } from './container.js';
import { Planner } from './planner.js';

const needsPlan = (type: Type): boolean => isDecorated(type) || classDeclarations(type).length > 0;

/** Builds an application's registry and guards its classes. It runs while providers are made, before any route exists. */
export class Startup {
  readonly registry: BulkheadRegistry;
  private readonly planner: Planner;

  constructor(
    options: BulkheadModuleOptions,
    private readonly runtime: BulkheadRuntime,
    private readonly container: Container,
  ) {
    const settings = parseOptions(moduleSchema, options, '');
    const { defaults, leaseStore, shutdownTimeout, enabled } = options;
    // Compartments come afterwards, since a decorator may supply the parent that an entry names.
    this.registry = new BulkheadRegistry({ defaults, leaseStore, shutdownTimeout, enabled });
    container.controllers.forEach(pinOwnResponses);
    this.planner = new Planner(
      this.registry,
      settings,
      container.controllers,
      findEntryPoints(container.knownClasses, settings),
    );
    this.planner.plan([...container.knownClasses.filter(needsPlan), ...this.planner.undecoratedClasses]);
    runtime.planner = this.planner;
    this.checkInjectedNames();
    container.instances.forEach((instance) => this.adopt(instance));
    container.onFactoryProduct((instance) => this.adopt(instance));
  }

  /** Every provider exists now. */
  finish(): void {
    this.container.refreshInjection(this.planner.undecoratedClasses);
    for (const instance of this.container.instances) {
      const type = this.adopt(instance);
      if (type !== undefined) this.planner.checkFallbacks(type, instance as object);
    }
    this.planner.warnOfBareNames();
    this.offerToLazyModules();
  }

  /** Start-up has seen no lazy class, so every compartment is made injectable, and no other name. */
  private offerToLazyModules(): void {
    const { registry, container } = this;
    for (const { provide } of compartmentProviders()) container.stopExporting(provide);
    for (const name of registry.names) container.export(compartmentToken(name), registry.get(name));
  }

  /** Nest injects the runtime only into what it constructs itself. Returns the instance's class if it is guarded. */
  private adopt(instance: unknown): Type | undefined {
    const type = classOf(instance);
    if (type === undefined || !needsPlan(type)) return undefined;
    this.planner.plansOf(type);
    Reflect.defineProperty(instance as object, RUNTIME, {
      value: this.runtime,
      enumerable: false,
      writable: true,
      configurable: true,
    });
    return type;
  }

  private checkInjectedNames(): void {
    const known = this.registry.names;
    for (const type of this.container.constructedClasses) {
      const name = namesInjectedBy(type).find((injected) => !known.includes(injected));
      if (name === undefined) continue;
      throw new BulkheadConfigError(
        `${type.name} has @InjectCompartment('${name}'), which is not a compartment. Add it to compartments.${didYouMean(name, known)}`,
      );
    }
  }
}
