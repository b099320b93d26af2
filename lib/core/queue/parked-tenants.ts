import { PRIORITIES } from '../model/call.js';

interface Parkable {
  readonly partition: string | undefined;
  readonly priorityIndex: number;
}

/**
 * Lets one queue back into its rotation, which removes it from here, and says what came of that.
 * - `blocked`: its tenant has no room for any call, so it stays.
 * - `contends`: it now competes for the room.
 * - `held-below`: it is back, but its own compartment has no room for it.
 */
type Unpark<Queue> = (queue: Queue) => 'blocked' | 'contends' | 'held-below';

interface Parked<Queue> {
  /** In the order in which they were parked. */
  readonly queues: Set<Queue>;
  /** How many of the first ones have not been looked at since the tenant was last woken. */
  unchecked: number;
}

/**
 * The queues that their tenant's limit blocks. A tenant may wait in a thousand children of one parent, and a release
 * makes room for one call, so its queues are let back in one at a time.
 */
export class ParkedTenants<Queue extends Parkable> {
  private readonly byPriority = PRIORITIES.map(() => new Map<string | undefined, Parked<Queue>>());
  private readonly waking = new Set<Parked<Queue>>();

  get isWaking(): boolean {
    return this.waking.size > 0;
  }

  add(queue: Queue): void {
    const tenants = this.byPriority[queue.priorityIndex]!;
    const parked = tenants.get(queue.partition);
    if (parked !== undefined) parked.queues.add(queue);
    else tenants.set(queue.partition, { queues: new Set([queue]), unchecked: 0 });
  }

  remove(queue: Queue): void {
    const tenants = this.byPriority[queue.priorityIndex]!;
    const parked = tenants.get(queue.partition)!;
    parked.queues.delete(queue);
    if (parked.queues.size > 0) return;
    tenants.delete(queue.partition);
    this.waking.delete(parked);
  }

  all(): Queue[] {
    return this.byPriority.flatMap((tenants) => [...tenants.values()].flatMap(({ queues }) => [...queues]));
  }

  wake(partition: string | undefined, unpark: Unpark<Queue>): void {
    for (const tenants of this.byPriority) {
      const parked = tenants.get(partition);
      if (parked === undefined) continue;
      parked.unchecked = parked.queues.size;
      this.unparkNext(parked, unpark);
    }
  }

  /** Lets in one more queue of each woken tenant that still has room. Says whether there was any. */
  continueWaking(unpark: Unpark<Queue>): boolean {
    return [...this.waking].filter((parked) => this.unparkNext(parked, unpark)).length > 0;
  }

  private unparkNext(parked: Parked<Queue>, unpark: Unpark<Queue>): boolean {
    const { queues } = parked;
    const sizeBefore = queues.size;
    for (const queue of queues) {
      const result = unpark(queue);
      parked.unchecked = result === 'blocked' ? 0 : parked.unchecked - 1;
      if (result === 'contends' || parked.unchecked <= 0) break;
    }
    if (parked.unchecked > 0 && queues.size > 0) this.waking.add(parked);
    else this.waking.delete(parked);
    return queues.size < sizeBefore;
  }
}
