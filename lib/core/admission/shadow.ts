import type { BulkheadFullException } from '../model/exceptions.js';
import type { Failure } from '../model/outcome.js';
import type { Settings } from '../config/settings.js';
import { now } from '../util/clock.js';
import { ActivePermit } from './active-permit.js';
import { asPromise, tryTake, waitOrRefuse } from './admit.js';
import { PLAIN_CALL } from './build-call.js';
import type { NestedCall } from './call-context.js';
import { DEADLINE_EXCEEDED } from './deadline.js';
import { CompartmentNode, type Shadow, type ShadowCall } from './node.js';
import { notePlan } from './plans.js';
import type { RegistryContext } from './registry-context.js';

/**
 * `mode: 'observe'`. Real calls all run. Each is copied into a hidden compartment that enforces the same options, so
 * what that one refuses is what enforcing would have refused, waits included.
 */
export class ShadowMode implements Shadow {
  readonly node: CompartmentNode;

  /** `context` is that of the hidden compartments, which no observer sees. */
  constructor(
    private readonly owner: CompartmentNode,
    context: RegistryContext,
  ) {
    this.node = new CompartmentNode(owner.name, context, owner.cpu);
  }

  configure(settings: Settings, parent: CompartmentNode | undefined): void {
    const reservedCalls = parent?.settings.mode === 'observe' ? settings.reservedCalls : 0;
    const enforced = {
      ...settings,
      mode: 'enforce' as const,
      cluster: undefined,
      reentrant: false,
      reservedCalls,
    };
    this.node.context.scheduler.run(() => this.node.configure(enforced, parent?.shadow?.node, undefined));
  }

  follow(origin: CompartmentNode, real: NestedCall): ShadowCall | undefined {
    const { node, owner } = this;
    const lowestShared = origin.lineage.find(({ limits }) => limits.depth < real.sharedLevels);
    const sharedLevels = (lowestShared?.shadow?.node.limits.depth ?? -1) + 1;
    if (sharedLevels > node.limits.depth) return undefined;
    const { partition, plan, priorityIndex, weight, cost, cpuFlow, isRequest } = real;
    // The copy may still wait when the real call has ended.
    const deadline = real.deadline?.copy();
    const call = {
      ...PLAIN_CALL,
      partition,
      plan,
      priorityIndex,
      weight,
      cost,
      deadline,
      sharedLevels,
      cpuFlow,
      isRequest,
    };
    notePlan(node, call);
    node.queue.catchUp();
    const copy = new CopiedCall();
    const attempt = tryTake(node, call);
    if (attempt instanceof ActivePermit) {
      attempt.begin();
      copy.begin(attempt, false);
      return copy;
    }
    // Enforcing would have it wait, and never refuse it. Nothing holds its source back here, so copies would pile up.
    if (real.waiting !== 'bounded' && attempt !== DEADLINE_EXCEEDED) return undefined;
    const refuse = ({ reason }: BulkheadFullException): void => owner.counters.wouldReject(call, reason);
    asPromise(waitOrRefuse(node, call, attempt, (permit) => copy.begin(permit, true), false)).catch(refuse);
    return copy;
  }
}

/** Holds the hidden slot for as long as the real call took, however late it got it. */
class CopiedCall implements ShadowCall {
  private permit: ActivePermit | undefined;
  /** Set only if it had to wait. */
  private startedAt: number | undefined;
  private cost: number | undefined;
  private ending: { failure: Failure | undefined; heldMs: number } | undefined;

  begin(permit: ActivePermit, waited: boolean): void {
    this.permit = permit;
    if (waited) this.startedAt = now();
    if (this.cost !== undefined) permit.setCost(this.cost);
    this.finishWhenDue();
  }

  setCost(cost: number): void {
    this.cost = cost;
    this.permit?.setCost(cost);
  }

  end(failure: Failure | undefined, heldMs: number): void {
    this.ending = { failure, heldMs };
    this.finishWhenDue();
  }

  private finishWhenDue(): void {
    const { permit, ending, startedAt } = this;
    if (permit === undefined || ending === undefined) return;
    const finish = (): void => {
      if (ending.failure?.cancelled) permit.abandon();
      else if (ending.failure) permit.fail(ending.failure.error);
      permit.release();
    };
    const remainingMs = startedAt === undefined ? 0 : startedAt + ending.heldMs - now();
    if (remainingMs < 1) finish();
    else setTimeout(finish, remainingMs).unref();
  }
}
