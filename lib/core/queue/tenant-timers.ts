import { Ranking, type Ranked } from '../util/ranking.js';
import { Timer } from '../util/timer.js';

type Partition = string | undefined;

interface Due extends Ranked {
  readonly partition: Partition;
}

/** When to look again at each tenant whose own limit time will lift, with one timer for all. */
export class TenantTimers {
  private readonly byTenant = new Map<Partition, Due>();
  private readonly byTime = new Ranking<Due>();
  private readonly timer: Timer;

  constructor(onDue: (time: number) => void) {
    this.timer = new Timer(onDue);
  }

  get isOverdue(): boolean {
    return this.timer.isOverdue;
  }

  fireBy(partition: Partition, time: number): void {
    const due = this.byTenant.get(partition) ?? { partition, rank: Infinity, order: 0, index: -1 };
    if (time >= due.rank) return;
    this.byTenant.set(partition, due);
    this.byTime.set(due, time);
    this.timer.fireBy(time);
  }

  /** Removes the tenants whose time has come, and returns them. */
  takeDue(time: number): Partition[] {
    const { byTime, timer } = this;
    const partitions: Partition[] = [];
    for (let due = byTime.first; due !== undefined && due.rank <= time; due = byTime.first) {
      byTime.remove(due);
      this.byTenant.delete(due.partition);
      partitions.push(due.partition);
    }
    if (partitions.length > 0) timer.stop();
    timer.fireBy(byTime.first?.rank ?? Infinity);
    return partitions;
  }

  clear(): void {
    if (this.byTenant.size > 0) this.takeDue(Infinity);
  }
}
