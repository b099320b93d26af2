/** A binary heap with the lowest key on top. Adding items in the order of their keys takes constant time. */
export class Heap<T> {
  private readonly items: T[] = [];

  constructor(private readonly keyOf: (item: T) => number) {}

  get top(): T | undefined {
    return this.items[0];
  }

  push(item: T): void {
    const { items, keyOf } = this;
    const key = keyOf(item);
    let index = items.length;
    for (let parent = (index - 1) >> 1; index > 0 && keyOf(items[parent]!) > key; parent = (index - 1) >> 1) {
      items[index] = items[parent]!;
      index = parent;
    }
    items[index] = item;
  }

  pop(): void {
    const { items, keyOf } = this;
    const last = items.pop()!;
    let index = 0;
    for (let child = 1; child < items.length; child = index * 2 + 1) {
      if (child + 1 < items.length && keyOf(items[child + 1]!) < keyOf(items[child]!)) child++;
      if (keyOf(last) <= keyOf(items[child]!)) break;
      items[index] = items[child]!;
      index = child;
    }
    if (items.length > 0) items[index] = last;
  }

  clear(): void {
    this.items.length = 0;
  }
}
