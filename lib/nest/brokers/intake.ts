/** A waiting event takes about 14 KB inside Nest's guards and pipes, and a fraction of that before them. */
const MAX_WAITING_INSIDE = 2000;

interface Pattern {
  inside: number;
  outside: (() => void)[];
}

/**
 * Keeps most of a pattern's backlog from entering Nest. It is only for an application with no tenants or priorities,
 * where the events of one pattern start in their order of arrival anyway.
 */
export class Intake {
  private readonly patterns = new Map<string, Pattern>();

  /** Gives a promise if the event must stay outside for now. Call `leave` when it has ceased to wait inside. */
  enter(name: string): Promise<void> | undefined {
    const pattern = this.patterns.get(name) ?? { inside: 0, outside: [] };
    this.patterns.set(name, pattern);
    if (pattern.inside === MAX_WAITING_INSIDE) return new Promise((resolve) => pattern.outside.push(resolve));
    pattern.inside++;
    return undefined;
  }

  leave(name: string): void {
    const pattern = this.patterns.get(name);
    const next = pattern?.outside.shift();
    if (next !== undefined) next();
    else if (pattern !== undefined && --pattern.inside === 0) this.patterns.delete(name);
  }

  /** Those outside never enter, so the broker delivers them again. */
  close(): void {
    this.patterns.clear();
  }
}
