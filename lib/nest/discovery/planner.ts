import type { Type } from '@nestjs/common';
import type { BulkheadRegistry } from '../../core/registry.js';
import { classDeclarations, coveredByClass } from '../decorators/class-methods.js';
import { signalParameters, type GuardedMethod } from '../decorators/guarded-method.js';
import { jobKindsOf } from '../internals/job-methods.js';
import type { ModuleSettings } from '../options.js';
import { unproxied } from '../reflection.js';
import { injectRuntime } from '../runtime/applications.js';
import type { Plan } from '../runtime/plan.js';
import { isHandler } from '../transports/transports.js';
import { Catalog, type WhenMissing } from './catalog.js';
import {
  checkEndpointName,
  checkFallbacks,
  checkNotMistyped,
  checkWaitBounds,
  warnOfBareName,
} from './checks.js';
import type { Endpoint } from './endpoints.js';
import { parametersOf, returnsOf } from './signature.js';
import { enterSteps, parseDeclaration, type DeclaredStep, type DraftStep } from './steps.js';
import { wrapClass, type Wrapped } from './wrappers.js';

/** What an application adds to its decorators. */
export interface PlannerSettings extends Pick<ModuleSettings, 'compartments' | 'classify'> {
  endpoints: Map<Type, Map<string, Endpoint>>;
  /** Methods that get a plan even with no compartment, since the calls inside them need a context. */
  entryPoints: Map<Type, Set<string>>;
}

const DECORATORS_ONLY: PlannerSettings = {
  compartments: new Map(),
  endpoints: new Map(),
  entryPoints: new Map(),
};

interface Draft extends Omit<Plan, 'steps'> {
  steps: DraftStep[];
}

const byUnproxied = <T>(byClass: Map<Type, T>): Map<Type, T> =>
  new Map([...byClass].map(([type, value]) => [unproxied(type), value]));

/** Turns decorators and `endpoints` into compartments and plans. */
export class Planner {
  private readonly catalog: Catalog;
  private readonly endpoints: PlannerSettings['endpoints'];
  private readonly entryPoints: PlannerSettings['entryPoints'];
  private readonly plans = new Map<Type, Map<GuardedMethod, Plan>>();
  private readonly declaredSteps: DeclaredStep[] = [];

  constructor(
    readonly registry: BulkheadRegistry,
    whenMissing: WhenMissing,
    private readonly settings = DECORATORS_ONLY,
  ) {
    this.catalog = new Catalog(settings.compartments, registry.tree, whenMissing);
    this.endpoints = byUnproxied(settings.endpoints);
    this.entryPoints = byUnproxied(settings.entryPoints);
  }

  /** Classes are planned together, since one's decorator may name another's compartment as its parent. */
  planAtStartup(types: Type[]): void {
    const unique = [...new Set(types.map(unproxied))];
    const drafts = new Map(unique.map((type) => [type, this.draftClass(type, true)]));
    const { names } = this.catalog;
    for (const endpoint of this.allEndpoints) checkEndpointName(endpoint, names);
    this.complete(drafts);
  }

  hasPlanned(type: Type): boolean {
    return this.plans.has(type);
  }

  /** A class that start-up did not meet, such as one in a lazy module, is planned now. */
  plansOf(given: Type): ReadonlyMap<GuardedMethod, Plan> {
    const type = unproxied(given);
    if (!this.plans.has(type)) this.complete(new Map([[type, this.draftClass(type, false)]]));
    return this.plans.get(type)!;
  }

  /** As `plansOf`, with the checks that start-up would have made. A mistake is thrown on every call. */
  plansFor(instance: object): ReadonlyMap<GuardedMethod, Plan> {
    const type = instance.constructor as Type;
    const known = this.plans.get(type);
    if (known !== undefined) return known;
    try {
      this.checkFallbacks(instance);
    } catch (error) {
      this.plans.delete(type);
      throw error;
    }
    return this.plansOf(type);
  }

  checkFallbacks(instance: object): void {
    for (const plan of this.plansOf(instance.constructor as Type).values()) checkFallbacks(plan, instance);
  }

  /** Looks for decorators that miss the entry which was meant for them. */
  checkNames(injectedNames: string[]): void {
    const { catalog, registry, declaredSteps } = this;
    const used = new Set<unknown>([
      ...injectedNames,
      ...declaredSteps.map(({ name }) => name),
      ...this.allEndpoints.flatMap(({ name, entry }) => [name, entry]),
      ...registry.names.map((name) => registry.tree.settingsOf(name)!.parent),
    ]);
    const unused = [...this.settings.compartments.keys()].filter((name) => !used.has(name));
    const { configuredNames } = catalog;
    for (const step of new Map(declaredSteps.map((declared) => [declared.name, declared])).values()) {
      if (!registry.has(step.name) || catalog.moduleEntry(step.name)) continue;
      checkNotMistyped(step, unused);
      if (!step.isGenerated && !configuredNames.includes(step.name)) warnOfBareName(step, configuredNames);
    }
  }

  private get allEndpoints(): Endpoint[] {
    return [...this.endpoints.values()].flatMap((byKey) => [...byKey.values()]);
  }

  private complete(drafts: Map<Type, Draft[]>): void {
    const { registry } = this;
    registry.tree.define(this.catalog.takeChanges());
    const toPlan = (draft: Draft): Plan => ({
      ...draft,
      steps: draft.steps.map(({ name, step }) => ({ compartment: registry.get(name), ...step })),
    });
    for (const [type, ofClass] of drafts)
      this.plans.set(type, new Map(ofClass.map((draft) => [draft.method, toPlan(draft)])));
  }

  private draftClass(type: Type, atStartup: boolean): Draft[] {
    const isEntryPoint = (key: string): boolean => this.entryPoints.get(type)?.has(key) === true;
    const isWanted = (key: string): boolean =>
      isEntryPoint(key) || this.endpoints.get(type)?.has(key) === true;
    const drafts = wrapClass(type, isWanted, atStartup).map((wrapped) =>
      this.draftMethod(type, wrapped, atStartup),
    );
    if (drafts.length > 0) injectRuntime(type.prototype);
    return drafts.filter(({ steps, method }) => steps.length > 0 || isEntryPoint(method.key));
  }

  private draftMethod(type: Type, wrapped: Wrapped, atStartup: boolean): Draft {
    const { method, declarations, namedAfter, isOverridden } = wrapped;
    const { key } = method;
    const generateName = (): string => this.catalog.generateName(namedAfter, key, atStartup);
    const declared = declarations.map((given) => parseDeclaration(given, namedAfter, key, generateName));
    this.declaredSteps.push(...declared);
    // Later the error would be thrown at each event, and lose it.
    if (atStartup && !isOverridden) {
      const keys = declarations === classDeclarations(type) ? coveredByClass(type) : [key];
      for (const step of declared) checkWaitBounds(step, type, keys);
    }
    const handles = isHandler(method.wrapper);
    const mayBeSynchronous = handles || declarations.length === 0 || jobKindsOf(type, key).length > 0;
    return {
      type,
      method,
      steps: enterSteps(
        this.catalog,
        declared,
        isOverridden ? undefined : this.endpoints.get(type)?.get(key),
      ),
      classify: this.settings.classify,
      isHandler: handles,
      routeOnly: declarations.length === 0,
      returns: declared.some((step) => step.returns === 'observable')
        ? 'observable'
        : returnsOf(method, `${type.name}.${key}`, mayBeSynchronous),
      signalParameters: signalParameters(method.prototype, key),
      ...parametersOf(method),
    };
  }
}
