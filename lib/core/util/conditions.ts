/** Waits for conditions on state whose owner calls `check` after each change. */
export class Conditions {
  private readonly watchers = new Set<() => void>();

  until(isMet: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const watcher = (): void => {
        if (!isMet()) return;
        this.watchers.delete(watcher);
        resolve();
      };
      this.watchers.add(watcher);
      watcher();
    });
  }

  /** An item that has gone is not looked at again, so that many checks of many items stay cheap. */
  untilGone<Item>(items: Iterable<Item>, isPresent: (item: Item) => boolean): Promise<void> {
    const left = [...items];
    return this.until(() => {
      while (left.length > 0 && !isPresent(left.at(-1)!)) left.pop();
      return left.length === 0;
    });
  }

  check(): void {
    this.watchers.forEach((watcher) => watcher());
  }
}
