import { isBacklog, PRIORITIES, type Call } from '../model/call.js';

/** Only the oldest claims count, so that a check stays cheap for a tenant that waits in a thousand children. */
const MAX_COUNTED = 8;

interface Waiter {
  readonly call: Call;
}

interface Claimant {
  readonly partition: string | undefined;
  readonly priorityIndex: number;
}

/**
 * The queues whose first waiter has been short of its tenant's tokens in one compartment. Until that waiter leaves, the
 * tenant's cheaper calls in other queues leave its tokens, or they would take each as it comes in.
 */
export class TokenClaims<Queue extends Claimant> {
  /** By priority and tenant, oldest first. Each with its waiter, since an adaptive queue's first changes unseen. */
  private readonly queues = PRIORITIES.map(() => new Map<string | undefined, Map<Queue, Waiter>>());
  private size = 0;

  add(queue: Queue, waiter: Waiter): void {
    const tenants = this.queues[queue.priorityIndex]!;
    const queues = tenants.get(queue.partition) ?? new Map<Queue, Waiter>();
    const earlier = queues.get(queue);
    if (earlier === undefined) this.size++;
    else if (earlier.call.cost >= waiter.call.cost) return;
    tenants.set(queue.partition, queues.set(queue, waiter));
  }

  remove(queue: Queue, waiter: Waiter): void {
    if (this.size === 0) return;
    const tenants = this.queues[queue.priorityIndex]!;
    const queues = tenants.get(queue.partition);
    if (queues?.get(queue) !== waiter) return;
    queues.delete(queue);
    this.size--;
    if (queues.size === 0) tenants.delete(queue.partition);
  }

  /** The tenant's claims that count, the most urgent and oldest first. */
  of(partition: string | undefined): [Queue, Waiter][] {
    const counted: [Queue, Waiter][] = [];
    if (this.size === 0) return counted;
    for (const tenants of this.queues) {
      const end = counted.length + MAX_COUNTED;
      for (const claim of tenants.get(partition) ?? []) if (counted.push(claim) === end) break;
    }
    return counted;
  }

  /** A call of the queue `own` as its tenant's quota should check it: dearer by what it must leave. */
  addTo(call: Call, own: Queue | undefined): Call {
    if (this.size === 0) return call;
    let claimed = 0;
    for (const [queue, waiter] of this.of(call.partition)) {
      if ((queue === own && waiter.call === call) || queue.priorityIndex > call.priorityIndex) break;
      const { cost } = waiter.call;
      // The quota itself keeps the tokens of more urgent requests.
      if (queue.priorityIndex < call.priorityIndex ? isBacklog(call) : cost > call.cost) claimed += cost;
    }
    return claimed === 0 || call.cost === 0 ? call : { ...call, cost: call.cost + claimed };
  }
}
