// What /testing does to admission. Nothing else loads this file.
import type { CompartmentTree } from './admission/compartment-tree.js';
import type { CompartmentNode } from './admission/node.js';
import { resume } from './admission/pausing.js';
import type { Compartment } from './compartment.js';
import type { Block } from './limits/limit.js';
import type { RejectionReason } from './model/exceptions.js';
import type { BulkheadRegistry } from './registry.js';

const known = new WeakMap<CompartmentTree, TestControls>();

/** One for each registry, so that any of a test's handles can undo what another did. */
export function controlsOf({ tree }: BulkheadRegistry): TestControls {
  if (!known.has(tree)) known.set(tree, new TestControls(tree));
  return known.get(tree)!;
}

class TestControls {
  private readonly forced = new Map<CompartmentNode, RejectionReason>();
  private readonly configuredAsEnabled: boolean;

  constructor(private readonly tree: CompartmentTree) {
    this.configuredAsEnabled = tree.context.enabled;
  }

  force({ node }: Compartment, reason: RejectionReason): void {
    this.forced.set(node, reason);
    this.apply(this.tree.context.enabled);
    for (const waiting of this.tree.nodes.values()) {
      const block = this.blockOf(waiting);
      if (block === undefined) continue;
      this.tree.context.scheduler.run(() => {
        for (const waiter of waiting.queue.waiters.all())
          if (waiter.call.waiting !== 'job') waiter.refuse(block);
      });
    }
  }

  disable(): void {
    this.forced.clear();
    this.apply(false);
  }

  reset(): void {
    this.forced.clear();
    for (const node of this.tree.nodes.values()) resume(node);
    // Disabling drops each limit with its state. New ones would not know of the calls that run or wait.
    if ([...this.tree.nodes.values()].every(({ slots, queue }) => slots.active + queue.waiting === 0))
      this.apply(false);
    this.apply(this.configuredAsEnabled);
  }

  private apply(enabled: boolean): void {
    this.tree.context.enabled = enabled;
    for (const node of this.tree.nodes.values()) {
      const block = this.blockOf(node);
      node.limits.forced = block && { check: () => block, configure() {} };
    }
    this.tree.reapply();
  }

  private blockOf(node: CompartmentNode): Block | undefined {
    const nearest = node.lineage.find((level) => this.forced.has(level));
    if (nearest === undefined) return undefined;
    const reason = this.forced.get(nearest)!;
    return { reason: reason === 'full' && nearest !== node ? 'parent-full' : reason, refuses: true };
  }
}
