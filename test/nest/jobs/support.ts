import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import type { INestApplication } from '@nestjs/common';

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** Short work that counts itself. */
export class Tally {
  ids: unknown[] = [];
  running = 0;
  peak = 0;

  async run<T>(id?: T, ms = 1) {
    this.peak = Math.max(this.peak, ++this.running);
    await (ms > 0 ? sleep(ms) : undefined);
    this.running--;
    this.ids.push(id);
    return id;
  }
}

/** The tenants of the calls that a compartment admits from now on. */
export function tenantsIn(app: INestApplication, name: string) {
  const tenants: unknown[] = [];
  app.get(BulkheadRegistry).events.subscribe((event: any) => {
    if (event.type === 'admitted' && event.compartment === name) tenants.push(event.partition);
  });
  return tenants;
}

export const about = (logs: string[], text: string) => logs.filter((line) => line.includes(text));
