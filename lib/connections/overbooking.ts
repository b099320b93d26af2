import { Logger } from '@nestjs/common';
import type { Compartment } from '../core/compartment.js';
import { lineageOf, observe, type Level } from '../core/extension.js';
import type { Driver } from './driver.js';

const logger = new Logger('Bulkhead');
const usersByPool = new WeakMap<object, PoolUsers>();

/** Warns, now and after a resize, if the compartments on the driver's pool may take more than it holds. */
export function watchForOverbooking(compartment: Compartment, { identity, size }: Driver<unknown>): void {
  const users = usersByPool.get(identity) ?? new PoolUsers(size);
  usersByPool.set(identity, users);
  users.add(compartment);
}

class PoolUsers {
  private readonly compartments = new Set<Compartment>();
  private lastDemand = 0;

  constructor(private readonly size: number) {}

  add(compartment: Compartment): void {
    if (this.compartments.has(compartment)) return;
    this.compartments.add(compartment);
    observe(compartment, {
      onChange: ({ type }) => type === 'resized' && this.check(),
      onClose: () => this.compartments.delete(compartment),
    });
    this.check();
  }

  private check(): void {
    const users = [...this.compartments].map((compartment) => lineageOf(compartment)[0]!);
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
function demandBelow(parent: Level | undefined, users: Level[]): number {
  const children = new Set(users.flatMap(lineage).filter((level) => level.parent === parent));
  return [...children].reduce(
    (sum, child) =>
      sum +
      Math.min(
        child.settings.maxConcurrentCalls,
        users.includes(child) ? Infinity : demandBelow(child, users),
      ),
    0,
  );
}

function lineage(level: Level): Level[] {
  return level.parent === undefined ? [level] : [level, ...lineage(level.parent)];
}
