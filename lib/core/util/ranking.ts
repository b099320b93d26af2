export interface Ranked {
  rank: number;
  /** Decides between equal ranks. */
  order: number;
  /** Its place in the heap, or -1. */
  index: number;
}

const precedes = (a: Ranked, b: Ranked): boolean =>
  a.rank < b.rank || (a.rank === b.rank && a.order < b.order);

/** A heap whose items carry their own place, so that any can be moved or removed. Equal ranks go first in, first out. */
export class Ranking<T extends Ranked> {
  private readonly items: T[] = [];
  private count = 0;

  get size(): number {
    return this.items.length;
  }

  get first(): T | undefined {
    return this.items[0];
  }

  has(item: T): boolean {
    return item.index >= 0 && this.items[item.index] === item;
  }

  /** In the order of their ranks. */
  all(): T[] {
    return this.items.toSorted((a, b) => (precedes(a, b) ? -1 : 1));
  }

  /** Adds the item or moves it, behind those of the same rank. */
  set(item: T, rank: number): void {
    item.order = this.count++;
    if (!this.has(item)) item.index = this.items.push(item) - 1;
    this.move(item, rank);
  }

  /** Changes the rank of an item that is here, which keeps its order among equals. */
  move(item: T, rank: number): void {
    const { items } = this;
    item.rank = rank;
    while (item.index > 0 && precedes(item, items[(item.index - 1) >> 1]!))
      this.swap(item, items[(item.index - 1) >> 1]!);
    for (let left = item.index * 2 + 1; left < items.length; left = item.index * 2 + 1) {
      const right = items[left + 1];
      const child = right !== undefined && precedes(right, items[left]!) ? right : items[left]!;
      if (!precedes(child, item)) break;
      this.swap(item, child);
    }
  }

  /** Does nothing if the item is not here. */
  remove(item: T): void {
    if (!this.has(item)) return;
    const last = this.items.at(-1)!;
    this.swap(item, last);
    this.items.pop();
    item.index = -1;
    if (last !== item) this.move(last, last.rank);
  }

  private swap(a: T, b: T): void {
    const { index } = a;
    this.items[(a.index = b.index)] = a;
    this.items[(b.index = index)] = b;
  }
}
