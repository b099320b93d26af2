import type { Type } from '@nestjs/common';
import { defer, mergeMap, type Observable } from 'rxjs';
import { BulkheadRegistry } from '../../core/registry.js';
import { runUnguarded, type GuardedMethod, type Invoker } from '../decorators/guarded-method.js';
import { Planner } from '../discovery/planner.js';
import type { Container } from '../internals/container.js';
import type { GracefulShutdown } from '../shutdown/graceful-shutdown.js';
import { OPTIONS } from '../tokens.js';
import { addApplication, applicationOf } from './applications.js';
import { callPlanned } from './call-planned.js';
import { EarlyAdmissions } from './early-admissions.js';
import type { Plan } from './plan.js';

/** Ends the wait of a call that the options depend on in a way that injection does not show, such as `moduleRef.get`. */
const OPTIONS_WAIT_MS = 5000;

/** The runtime that guards a class, for code that has had none injected. */
export function runtimeOf(type: Type): BulkheadRuntime | undefined {
  return applicationOf(type.prototype) as BulkheadRuntime | undefined;
}

/**
 * One application, as its guarded instances see it, or with no container the process. It does not depend on the
 * module's options, so that a provider which `forRootAsync` injects can itself be decorated.
 */
export class BulkheadRuntime implements Invoker {
  readonly isRuntime = true;
  readonly earlyAdmissions = new EarlyAdmissions();
  shutdown: GracefulShutdown | undefined;
  private planner: Planner | undefined;
  /** Knows only what decorators say. It serves until there are options. */
  private interimPlanner: Planner | undefined;
  private optionsWait: Promise<void> | undefined;
  private endOptionsWait: (() => void) | undefined;
  private expectsOptions: boolean;

  constructor(private readonly container?: Container) {
    this.expectsOptions = this.hasModule;
    if (container !== undefined) addApplication(this);
  }

  get hasModule(): boolean {
    return this.container?.hasBulkheadModule === true;
  }

  /** Undefined until the application has started. */
  get registry(): BulkheadRegistry | undefined {
    return this.planner?.registry;
  }

  holds(instance: object): boolean {
    const type = instance.constructor as Type;
    if (instance === type.prototype) return this.planner?.hasPlanned(type) === true;
    return this.container !== undefined && this.container.tokensOf(instance).length > 0;
  }

  start(planner: Planner): void {
    this.planner = planner;
    this.endOptionsWait?.();
  }

  invoke(method: GuardedMethod, instance: object, args: unknown[], owner: object): unknown {
    const planner =
      this.planner ??
      (this.interimPlanner ??= new Planner(new BulkheadRegistry(), this.hasModule ? 'ignore' : 'warn'));
    const plan = planner.plansFor(owner).get(method);
    if (plan === undefined) return runUnguarded(method, instance, args);
    if (this.planner === undefined && !plan.isHandler && this.canWaitForOptions(owner)) {
      const again = (): unknown => this.invoke(method, instance, args, owner);
      return plan.returns === 'observable'
        ? defer(() => this.waitForOptions()).pipe(mergeMap(again as () => Observable<unknown>))
        : this.waitForOptions().then(again);
    }
    const caller = method.callerParameter?.takeCaller(args);
    return callPlanned(plan, instance, args, caller, this.earlyAdmissions, this.shutdown);
  }

  planOfHandler(type: Type, handler: { name: string }): Plan | undefined {
    const plans = [...(this.planner?.plansOf(type).values() ?? [])].filter(
      ({ method }) => method.callerParameter,
    );
    // Something else may have wrapped the handler since start-up; it would have kept the name.
    return (
      plans.find(({ method }) => method.wrapper === handler) ??
      plans.find(({ method }) => method.key === handler.name)
    );
  }

  /** Not if the options may be waiting for this very call: they inject its provider, or it is no provider's at all. */
  private canWaitForOptions(instance: object): boolean {
    if (!this.expectsOptions) return false;
    const tokens = this.container!.tokensOf(instance);
    const needed = this.container!.dependenciesOf(OPTIONS);
    return tokens.length > 0 && !tokens.some((token) => needed.has(token));
  }

  private async waitForOptions(): Promise<void> {
    if (this.planner !== undefined) return;
    await (this.optionsWait ??= new Promise((resolve) => {
      const timer = setTimeout(() => this.endOptionsWait!(), OPTIONS_WAIT_MS);
      this.endOptionsWait = () => {
        clearTimeout(timer);
        this.expectsOptions = false;
        resolve();
      };
    }));
  }
}
