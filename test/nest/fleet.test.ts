import { BulkheadRegistry, type FleetStore } from 'nestjs-bulkhead';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { settle } from '../support/async.js';
import { startApp } from '../support/nest.js';

const storeWith = (read: () => Promise<any>): FleetStore => ({
  join: () => ({ read, write: async () => true, ask: async () => [], close() {} }),
});
const compartments = { api: {} };

it('starts with the stored overrides in force', async () => {
  const entry = {
    kind: 'override',
    compartment: 'api',
    version: 1,
    createdAt: 1,
    options: { maxConcurrentCalls: 3 },
  };
  const text = JSON.stringify({ format: 1, forgottenUpTo: 0, entries: [entry] });
  const fleetStore = storeWith(() => sleep(200, { time: Date.now(), revision: 'r', text }));
  const { status } = await startApp({ options: { fleetStore, compartments } });
  expect(status('api').limit).toBe(3);
});

it('starts without them when the store hangs, and says so', async () => {
  const fleetStore = storeWith(() => new Promise(() => {}));
  const { logs } = await startApp({ options: { fleetStore, compartments } });
  expect(logs.join('\n')).toMatch(/warn: Starting without the stored overrides.*did not answer/);
});

it('logs one line for each change', async () => {
  const { app, logs } = await startApp({ options: { compartments } });
  const registry = app.get(BulkheadRegistry);
  const api = registry.get('api');
  logs.length = 0;
  api.configure({ maxConcurrentCalls: 9, partitions: { overrides: { acme: { maxConcurrentCalls: 1 } } } });
  await registry.fleet.override('api', { maxConcurrentCalls: 2 });
  api.resize({ maxConcurrentCalls: 5 });
  api.pause('1m');
  api.resume();
  await settle();
  expect(logs.map((line) => line.replace("log: Compartment 'api' ", ''))).toEqual([
    'was configured: {"maxConcurrentCalls":9,"partitions":{"overrides":"…"}}',
    'has an override, until it is cleared: {"maxConcurrentCalls":2}',
    'was resized to 5, but an override keeps it at 2.',
    'was paused for 60000 ms.',
    'was resumed.',
  ]);
});
