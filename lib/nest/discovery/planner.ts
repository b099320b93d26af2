import { Logger, type Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { didYouMean } from '../../core/config/did-you-mean.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { parseOptions } from '../../core/config/schema.js';
import { mergeSettings, type PartialSettings } from '../../core/config/settings.js';
import type { Plan, Step } from '../runtime/plan.js';
import {
  classDeclarations,
  coveredByClass,
  guardedMethodsOf,
  nearestGuardedMethod,
} from '../decorators/class-methods.js';
import {
  injectRuntime,
  installWrapper,
  signalParameters,
  type Declaration,
  type GuardedMethod,
} from '../decorators/guarded-method.js';
import { decoratorSchema, type ModuleSettings } from '../options.js';
import { methodsOf } from '../reflection.js';
import { expose, isHandler } from '../transports/transports.js';
import { Catalog } from './catalog.js';
import { matchEndpoints, type Endpoint } from './endpoints.js';
import { parametersOf, returnsOf } from './signature.js';

/** A step whose compartment may not exist yet. */
interface DraftStep extends Omit<Step, 'compartment'> {
  name: string;
  isGenerated: boolean;
  options: PartialSettings;
  optionPath: string;
  returns: 'observable' | undefined;
}

interface Draft extends Omit<Plan, 'steps'> {
  steps: DraftStep[];
}

/** Turns decorators and `endpoints` into compartments and plans, and refuses what is wrong with them. */
export class Planner {
  private readonly catalog: Catalog;
  private readonly endpoints: Map<Type, Map<string, Endpoint>>;
  private readonly plans = new Map<Type, Map<GuardedMethod, Plan>>();
  private readonly bareNames = new Map<string, string>();
  private readonly namedByEndpoints = new Map<string, string>();

  constructor(
    private readonly registry: BulkheadRegistry,
    private readonly settings: ModuleSettings,
    controllers: Type[],
    /** Methods that get a plan even with no compartment, since the calls inside them need a context. */
    private readonly entryPoints: Map<Type, Set<string>>,
  ) {
    this.catalog = new Catalog(settings.compartments);
    this.endpoints = matchEndpoints(settings.endpoints, controllers);
  }

  /** The classes that may need a plan although they have no decorator. */
  get undecoratedClasses(): Type[] {
    return [...this.endpoints.keys(), ...this.entryPoints.keys()];
  }

  /** A class that start-up did not meet, such as one in a lazy module, is planned on its first call. */
  plansOf(type: Type): ReadonlyMap<GuardedMethod, Plan> {
    const known = this.plans.get(type);
    if (known !== undefined) return known;
    this.plan([type]);
    return this.plans.get(type)!;
  }

  /** As `plansOf`, with the checks that start-up would have made. A mistake is thrown on every call. */
  plansFor(instance: object): ReadonlyMap<GuardedMethod, Plan> {
    const type = instance.constructor as Type;
    const known = this.plans.get(type);
    if (known !== undefined) return known;
    try {
      this.checkFallbacks(type, instance);
    } catch (error) {
      this.plans.delete(type);
      throw error;
    }
    return this.plansOf(type);
  }

  /** Classes are planned together, since one's decorator may name another's compartment as its parent. */
  plan(types: Type[]): void {
    const drafts = [...new Set(types)]
      .filter((type) => !this.plans.has(type))
      .map((type) => ({ type, all: this.draftClass(type) }));
    this.checkNamedByEndpoints();
    this.registry.tree.define(this.catalog.takeChanges());
    const toStep = ({ name, fallback, fallbackStatus, inherit, classify }: DraftStep): Step => ({
      compartment: this.registry.get(name),
      fallback,
      fallbackStatus,
      inherit,
      classify,
    });
    for (const { type, all } of drafts) {
      this.plans.set(
        type,
        new Map(all.map((draft) => [draft.method, { ...draft, steps: draft.steps.map(toStep) }])),
      );
    }
  }

  /** Fallbacks are checked on an instance where there is one, since a fallback may be a property. */
  checkFallbacks(type: Type, instance: object): void {
    for (const { method, steps } of this.plansOf(type).values()) {
      for (const { fallback } of steps) {
        if (typeof fallback !== 'string') continue;
        if (fallback !== method.key && typeof (instance as Record<string, unknown>)[fallback] === 'function')
          continue;
        const others = [...methodsOf(type).keys()].filter((key) => key !== method.key);
        throw new BulkheadConfigError(
          `@Bulkhead on ${type.name}.${method.key} has the fallback '${fallback}', which is not another method of ` +
            `${type.name}. Add it, or correct the name.${didYouMean(fallback, others)}`,
        );
      }
    }
  }

  warnOfBareNames(): void {
    const { configuredNames } = this.catalog;
    for (const [name, optionPath] of this.bareNames) {
      if (configuredNames.includes(name)) continue;
      new Logger('Bulkhead').warn(
        `${optionPath} names '${name}', which nothing configures, so it has the default limits. ` +
          `Add it to compartments.${didYouMean(name, configuredNames)}`,
      );
    }
    this.bareNames.clear();
  }

  private draftClass(type: Type): Draft[] {
    const covered = coveredByClass(type);
    const isEntryPoint = (key: string): boolean => this.entryPoints.get(type)?.has(key) === true;
    const drafts: Draft[] = [];
    const planned = new Set<GuardedMethod>();
    for (const key of methodsOf(type).keys()) {
      const nearest = nearestGuardedMethod(type, key);
      const source = declaringMethod(nearest);
      const declarations = source?.declarations ?? (covered.includes(key) ? classDeclarations(type) : []);
      const endpoint = this.endpoints.get(type)?.get(key);
      const wantsSignal = signalParameters(type.prototype, key).length > 0;
      if (source !== undefined) planned.add(source);
      if (declarations.length === 0 && endpoint === undefined && !wantsSignal && !isEntryPoint(key)) continue;
      drafts.push(this.draftMethod(type, outermostWrapper(type, key, nearest), declarations, endpoint, type));
    }
    // What is left was overridden, and is reached through `super`.
    for (const method of guardedMethodsOf(type)) {
      if (planned.has(method) || method.declarations.length === 0) continue;
      const isNameTaken = drafts.some((draft) => draft.method.key === method.key);
      drafts.push(
        this.draftMethod(
          type,
          method,
          method.declarations,
          undefined,
          isNameTaken ? (method.prototype.constructor as Type) : type,
        ),
      );
    }
    if (drafts.length > 0) injectRuntime(type.prototype);
    return drafts.filter(({ steps, method }) => steps.length > 0 || isEntryPoint(method.key));
  }

  private draftMethod(
    type: Type,
    method: GuardedMethod,
    declarations: Declaration[],
    endpoint: Endpoint | undefined,
    namedAfter: Type,
  ): Draft {
    const { key } = method;
    const declared = declarations.map((declaration) => this.parse(declaration, namedAfter, key));
    const handles = isHandler(method.wrapper);
    const saysObservable = declared.some((step) => step.returns === 'observable');
    return {
      type,
      method,
      steps: this.enter(declared, endpoint),
      classify: this.settings.classify,
      isHandler: handles,
      routeOnly: declarations.length === 0,
      returns: saysObservable
        ? 'observable'
        : returnsOf(method, `${type.name}.${key}`, handles || declarations.length === 0),
      signalParameters: signalParameters(method.prototype, key),
      ...parametersOf(method),
    };
  }

  private parse(declaration: Declaration, type: Type, key: string): DraftStep {
    const optionPath = `${type.name}.${key}: @Bulkhead`;
    const input = typeof declaration === 'string' ? { name: declaration } : (declaration ?? {});
    const { name, fallback, classify, returns, fallbackStatus, inherit, ...given } = parseOptions(
      decoratorSchema,
      input,
      optionPath,
    );
    const options = mergeSettings(given);
    return {
      name: name ?? this.catalog.generateName(type, key),
      isGenerated: name === undefined,
      options,
      optionPath,
      fallback,
      fallbackStatus,
      inherit,
      classify,
      returns,
    };
  }

  /** Enters the steps in the catalog. An endpoint's entry takes the place of the top decorator, and keeps its fallback. */
  private enter(declared: DraftStep[], endpoint: Endpoint | undefined): DraftStep[] {
    const applies = endpoint !== undefined && !(endpoint.isDefault && declared.length > 0);
    if (applies) this.setAside(endpoint.entry === false ? declared : declared.slice(0, 1));
    if (applies && endpoint.entry === false) return [];
    const kept = applies ? declared.slice(1) : declared;
    for (const { name, options, optionPath, isGenerated } of kept) {
      this.catalog.addDecorator(name, { options, optionPath });
      if (!isGenerated) this.bareNames.set(name, optionPath);
    }
    if (!applies || endpoint.entry === false) return kept;

    const [replaced] = declared;
    const { entry, optionPath, isDefault } = endpoint;
    const name = typeof entry === 'string' ? entry : endpoint.name;
    if (typeof entry === 'string') {
      this.namedByEndpoints.set(name, optionPath);
      if (replaced?.name === name) this.catalog.addDecorator(name, replaced);
    } else {
      // A reservation that the module makes for the decorator's compartment stays with that compartment.
      const inherited =
        replaced &&
        mergeSettings(replaced.options, {
          ...this.catalog.moduleEntry(replaced.name),
          reservedCalls: undefined,
        });
      this.catalog.addEndpoint(name, { options: mergeSettings(inherited, entry), optionPath }, isDefault);
    }
    return [
      {
        fallback: undefined,
        fallbackStatus: undefined,
        inherit: undefined,
        classify: undefined,
        returns: undefined,
        ...replaced,
        name,
        isGenerated: false,
        options: {},
        optionPath,
      },
      ...kept,
    ];
  }

  /** A reservation is left out, since the endpoint's compartment may inherit it. */
  private setAside(replaced: DraftStep[]): void {
    for (const { name, options, optionPath } of replaced)
      this.catalog.addReplacedDecorator(name, {
        options: mergeSettings({ ...options, reservedCalls: undefined }),
        optionPath,
      });
  }

  private checkNamedByEndpoints(): void {
    for (const [name, optionPath] of this.namedByEndpoints) {
      const { names } = this.catalog;
      if (names.includes(name)) continue;
      throw new BulkheadConfigError(
        `${optionPath} is '${name}', which is not a compartment. Add it to compartments.${didYouMean(name, names)}`,
      );
    }
    this.namedByEndpoints.clear();
  }
}

/** The decorated method behind `nearest`, which may be a bare wrapper that start-up put around it. */
function declaringMethod(nearest: GuardedMethod | undefined): GuardedMethod | undefined {
  let method = nearest;
  while (method !== undefined && method.declarations.length === 0) method = method.around;
  return method;
}

/**
 * A handler's wrapper must be the outermost, or the decorators above it would see the hidden argument.
 * A wrapper inside it then has no plan, and lets calls through.
 */
function outermostWrapper(type: Type, key: string, nearest: GuardedMethod | undefined): GuardedMethod {
  const handles = isHandler(type.prototype[key]);
  const isUsable = nearest !== undefined && (!handles || nearest.wrapper === type.prototype[key]);
  const method = isUsable ? nearest : installWrapper(type, key, nearest);
  if (handles) method.callerParameter ??= expose(type, key, parametersOf(method).parameters);
  method.callerParameter?.applyTo(type);
  return method;
}
