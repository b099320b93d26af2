import { Logger } from '@nestjs/common';
import type { Observers } from './observers.js';

/** One log line for each change that somebody makes. A line must hold no tenant's key. */
export class ChangeRecord {
  private readonly logger = new Logger('Bulkhead');
  private isStarted = false;

  constructor(private readonly observers: Observers) {}

  /** The Nest module and a fleet store start it. A registry with neither logs only overrides. */
  start(): void {
    if (this.isStarted) return;
    this.isStarted = true;
    this.observers.add({
      onChange: (change) => {
        if (change.type === 'resumed') this.write(change.compartment, 'was resumed.');
        if (change.type === 'paused')
          this.write(change.compartment, `was paused for ${Math.round(change.durationMs)} ms.`);
      },
    });
  }

  write(compartment: string, text: string): void {
    if (this.isStarted) this.writeAlways(compartment, text);
  }

  /** In a microtask, since a logger is users' code, and changes happen in the middle of admission. */
  writeAlways(compartment: string, text: string, level: 'log' | 'warn' = 'log'): void {
    void Promise.resolve().then(() => this.logger[level](`Compartment '${compartment}' ${text}`));
  }
}

/** Valid options as one line, without the keys of tenants. */
export function describeOptions(options: unknown): string {
  return JSON.stringify(options, (key, value: unknown) => {
    if (typeof value === 'function' || (key === 'overrides' && value !== null)) return '…';
    return value instanceof Map ? Object.fromEntries(value) : value;
  });
}
