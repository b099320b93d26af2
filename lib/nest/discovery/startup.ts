import { Logger, type Type } from '@nestjs/common';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { parseOptions } from '../../core/config/schema.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { BulkheadRegistry } from '../../core/registry.js';
import { withTimeout } from '../../core/util/promises.js';
import { refuseBeforeBody } from '../before-body/refuse-before-body.js';
import { BulkheadFilter } from '../bulkhead.filter.js';
import { refuseFunctionProperties } from '../decorators/arrow-functions.js';
import { classDeclarations } from '../decorators/class-methods.js';
import { isDecorated } from '../decorators/guarded-method.js';
import {
  compartmentNamesAmong,
  compartmentProviders,
  compartmentToken,
} from '../decorators/inject-compartment.decorator.js';
import { keepFallbacksFromCaches } from '../internals/cache-interceptors.js';
import type { Container } from '../internals/container.js';
import { prepareHttpErrors } from '../internals/http-exceptions.js';
import { injectionsIn } from '../internals/injections.js';
import { checkPipesPatch } from '../internals/pipes-patch.js';
import { moduleSchema, type BulkheadModuleOptions } from '../options.js';
import { classOf } from '../reflection.js';
import { addApplication, bindInstance, removeApplication } from '../runtime/applications.js';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { ChangeLog } from '../runtime/change-log.js';
import { findEntryPoints, namesTenants } from '../runtime/entry-points.js';
import { GracefulShutdown } from '../shutdown/graceful-shutdown.js';
import { connectTransports } from '../transports/connect.js';
import { pinOwnResponses } from '../transports/http.js';
import { matchEndpoints } from './endpoints.js';
import { Planner } from './planner.js';

const FLEET_TIMEOUT_MS = 2000;

const needsPlan = (type: Type): boolean => isDecorated(type) || classDeclarations(type).length > 0;

/** Builds an application's registry and guards its classes. It runs while providers are made, before any route exists. */
export class Startup {
  private planner!: Planner;
  private refusesBeforeBody = false;
  private started: Promise<BulkheadRegistry> | undefined;
  /** The classes that need a plan for `endpoints` or as entry points, whether or not they have a decorator. */
  private hasTenants = false;
  private wrappedClasses: Type[] = [];

  constructor(
    private readonly options: BulkheadModuleOptions,
    readonly runtime: BulkheadRuntime,
    private readonly container: Container,
  ) {}

  /** Only the first call starts anything. `provided` is what a test has put in the place of our registry. */
  start(provided?: BulkheadRegistry): Promise<BulkheadRegistry> {
    return (this.started ??= this.startOnce(provided));
  }

  plan(provided?: BulkheadRegistry): BulkheadRegistry {
    const { container } = this;
    // Until it has started, so that an application with a mistake never guards other instances.
    removeApplication(this.runtime);
    const settings = parseOptions(moduleSchema, this.options, '');
    const { defaults, leaseStore, fleetStore, eventLoop, shutdownTimeout, enabled } = this.options;
    // Compartments come afterwards, since a decorator may supply the parent that an entry names.
    const registry =
      provided ??
      new BulkheadRegistry({ defaults, leaseStore, fleetStore, eventLoop, shutdownTimeout, enabled });
    this.refusesBeforeBody = settings.refuseBeforeBody;
    container.controllers.forEach(pinOwnResponses);
    const endpoints = matchEndpoints(settings.endpoints, container);
    const entryPoints = findEntryPoints(container.knownClasses, settings);
    this.hasTenants = namesTenants(settings, container.knownClasses);
    const isUnitTest = container.isTestingModule && !container.hasBulkheadModule;
    const whenMissing = provided ? 'ignore' : isUnitTest ? 'warn' : 'throw';
    this.planner = new Planner(registry, whenMissing, { ...settings, endpoints, entryPoints });
    this.wrappedClasses = [...endpoints.keys(), ...entryPoints.keys()];
    this.planner.planAtStartup([...container.knownClasses.filter(needsPlan), ...this.wrappedClasses]);
    this.runtime.start(this.planner);
    addApplication(this.runtime);
    this.bindInstances();
    return registry;
  }

  async connect(): Promise<void> {
    const { runtime } = this;
    const { registry } = this.planner;
    const { config, modules, moduleRef, knownClasses } = this.container;
    // Nest asks the last filter first, so as an APP_FILTER ours could come before the user's.
    config.getGlobalFilters().unshift(new BulkheadFilter(moduleRef));
    new ChangeLog(registry).start();
    runtime.shutdown = new GracefulShutdown(registry, modules, moduleRef);
    runtime.shutdown.onEnd(() => removeApplication(runtime));
    await connectTransports(knownClasses, runtime.shutdown, this.hasTenants);
    prepareHttpErrors();
    keepFallbacksFromCaches();
    await checkPipesPatch();
  }

  /** An HTTP application is about to add its middleware and routes. */
  configureHttp(): void {
    if (this.refusesBeforeBody) refuseBeforeBody(this.container, this.runtime);
  }

  /** Every provider exists now. */
  finish(): void {
    const { container, planner } = this;
    container.refreshInjection(this.wrappedClasses);
    for (const instance of this.bindInstances()) this.check(instance);
    planner.checkNames(injectionsIn(container).flatMap(({ tokens }) => compartmentNamesAmong(tokens)));
    this.offerToLazyModules();
  }

  /** Refuses the mistakes that only an instance shows. */
  check(instance: object): void {
    this.planner.checkFallbacks(instance);
    refuseFunctionProperties(instance);
  }

  private async startOnce(provided?: BulkheadRegistry): Promise<BulkheadRegistry> {
    // A mock cannot admit calls.
    const registry = this.plan(provided?.tree?.nodes instanceof Map ? provided : undefined);
    this.checkInjectedNames();
    await Promise.all([this.connect(), waitForOverrides(registry)]);
    return registry;
  }

  /** Start-up has seen no lazy class, so every compartment is made injectable, and no other name. */
  private offerToLazyModules(): void {
    const { container } = this;
    const { registry } = this.planner;
    for (const { provide } of compartmentProviders()) container.stopExporting(provide);
    for (const name of registry.names) container.export(compartmentToken(name), registry.get(name));
  }

  /** Nest injects the runtime only into what it constructs itself. Returns the instances that have a plan. */
  private bindInstances(): object[] {
    const planned = this.container.instances.filter((instance): instance is object => {
      const type = classOf(instance);
      return type !== undefined && (needsPlan(type) || this.planner.hasPlanned(type));
    });
    for (const instance of planned) bindInstance(instance, this.runtime);
    return planned;
  }

  private checkInjectedNames(): void {
    const known = this.planner.registry.names;
    for (const { asker, tokens } of injectionsIn(this.container)) {
      const name = compartmentNamesAmong(tokens).find((injected) => !known.includes(injected));
      if (name === undefined) continue;
      throw new BulkheadConfigError(
        `${asker}('${name}'), which is not a compartment. Add it to compartments.${didYouMean(name, known)}`,
      );
    }
  }
}

/** A fleet store that is down must not keep an application from starting. */
async function waitForOverrides({ fleet }: BulkheadRegistry): Promise<void> {
  try {
    await withTimeout(fleet.ready(), FLEET_TIMEOUT_MS, () => {
      throw new Error(`The fleet store did not answer within ${FLEET_TIMEOUT_MS} ms.`);
    });
  } catch (error) {
    new Logger('Bulkhead').warn(
      `Starting without the stored overrides, which apply once they can be read. ${(error as Error).message}`,
    );
  }
}
