export interface Linked<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** A doubly linked list whose items carry their own links, so that removal is O(1) and allocates nothing. */
export class List<T extends Linked<T>> {
  first: T | undefined = undefined;
  last: T | undefined = undefined;

  has(item: T): boolean {
    return item.previous !== undefined || this.first === item;
  }

  push(item: T): void {
    this.insertBefore(undefined, item);
  }

  /** Adds `item` at the end if `next` is undefined. */
  insertBefore(next: T | undefined, item: T): void {
    const previous = next === undefined ? this.last : next.previous;
    item.previous = previous;
    item.next = next;
    if (previous === undefined) this.first = item;
    else previous.next = item;
    if (next === undefined) this.last = item;
    else next.previous = item;
  }

  /** Does nothing if the item is in no list. */
  remove(item: T): void {
    if (!this.has(item)) return;
    const { previous, next } = item;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.last = previous;
    else next.previous = previous;
    item.previous = item.next = undefined;
  }
}
