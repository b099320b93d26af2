import { Logger } from '@nestjs/common';
import type { Compartment } from '../core/compartment.js';
import type { Limits } from '../core/limits.js';
import type { Driver } from './driver.js';

const logger = new Logger('Bulkhead');
const bookingsByPool = new WeakMap<object, Bookings>();

/** Warns, now and after a resize, if the compartments on the driver's pool may take more than it holds. */
export function watchForOverbooking(compartment: Compartment, { identity, size }: Driver<unknown>): void {
  const bookings = bookingsByPool.get(identity) ?? new Bookings(size);
  bookingsByPool.set(identity, bookings);
  bookings.add(compartment);
}

class Bookings {
  private readonly compartments = new Set<Compartment>();
  private lastDemand = 0;

  constructor(private readonly size: number) {}

  add(compartment: Compartment): void {
    if (this.compartments.has(compartment)) return;
    this.compartments.add(compartment);
    compartment.admission.surroundings.changes.observable.subscribe({
      next: ({ type }) => type === 'resized' && this.check(),
      complete: () => this.compartments.delete(compartment),
    });
    this.check();
  }

  private check(): void {
    const users = [...this.compartments].map(({ admission }) => admission.limits);
    const demand = demandBelow(undefined, users);
    if (demand > this.size && demand > this.lastDemand) {
      const names = users.map(({ name }) => `'${name}'`).join(', ');
      logger.warn(
        `${names} may take ${demand} connections at once from a pool of ${this.size}, so calls can wait inside ` +
          `the pool, behind each other. Enlarge the pool, lower the limits, or give the compartments one parent ` +
          `with maxConcurrentCalls: ${this.size}.`,
      );
    }
    this.lastDemand = demand;
  }
}

/** The most calls that `users` can run at once among the children of `parent`, each held to its own limit. */
function demandBelow(parent: Limits | undefined, users: Limits[]): number {
  const children = new Set(users.flatMap(lineage).filter((limits) => limits.parent === parent));
  return [...children].reduce(
    (sum, child) => sum + Math.min(child.max, users.includes(child) ? Infinity : demandBelow(child, users)),
    0,
  );
}

function lineage(limits: Limits): Limits[] {
  return limits.parent === undefined ? [limits] : [limits, ...lineage(limits.parent)];
}
