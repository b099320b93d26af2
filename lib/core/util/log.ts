import { Logger } from '@nestjs/common';

const QUIET_MS = 5000;

type Level = 'warn' | 'error';

interface Repeats {
  level: Level;
  count: number;
  timer: NodeJS.Timeout;
}

/** Logs a message at once, and its repeats as a count every five seconds. A message must hold no tenant's key. */
export class RateLimitedLog {
  private readonly logger = new Logger('Bulkhead');
  private readonly repeats = new Map<string, Repeats>();

  /** `cause` is shown with the first line only. */
  write(level: Level, message: string, cause?: unknown): void {
    const repeats = this.repeats.get(message);
    if (repeats !== undefined) {
      repeats.count++;
      return;
    }
    const timer = setInterval(() => this.report(message) || this.forget(message), QUIET_MS).unref();
    this.repeats.set(message, { level, count: 0, timer });
    this.print(level, cause === undefined ? message : `${message} ${describeCause(cause)}`);
  }

  /** Logs the repeats that are still unreported. */
  flush(): void {
    for (const message of this.repeats.keys()) {
      this.report(message);
      this.forget(message);
    }
  }

  private report(message: string): boolean {
    const repeats = this.repeats.get(message)!;
    const { level, count } = repeats;
    repeats.count = 0;
    if (count > 0) this.print(level, `${message} (${count} more ${count === 1 ? 'time' : 'times'})`);
    return count > 0;
  }

  private print(level: Level, line: string): void {
    try {
      this.logger[level](line);
    } catch {
      // Lines are written while slots are taken and given back, which a broken logger must not interrupt.
    }
  }

  private forget(message: string): void {
    clearInterval(this.repeats.get(message)!.timer);
    this.repeats.delete(message);
  }
}

/** Never the error's own fields, where HTTP clients keep the request's credentials. */
function describeCause(cause: unknown): string {
  if (typeof cause !== 'object' || cause === null) return String(cause);
  const { stack, message } = cause as Partial<Error>;
  return String(stack ?? message ?? 'It threw an object that is not an Error.');
}
