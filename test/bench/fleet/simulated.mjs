// Many registries in one process, each with its own client and store, so that Redis sees each as a process.
import { Logger } from '@nestjs/common';
import { Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisFleetStore } from 'nestjs-bulkhead/redis';

const { port, processes, compartments } = JSON.parse(process.argv[2]);
const names = Array.from({ length: compartments }, (_, i) => (i === 0 ? 'api' : `Controller${i}.handle`));
Logger.overrideLogger(false);

const registries = [];
for (let i = 0; i < processes; i++) {
  const fleetStore = new RedisFleetStore(new Redis({ host: '127.0.0.1', port }), { prefix: 'large' });
  registries.push(
    new BulkheadRegistry({ fleetStore, compartments: Object.fromEntries(names.map((name) => [name, {}])) }),
  );
  await registries[i].fleet.ready();
}

// The message says how many compartments get calls from twenty tenants.
process.on('message', async (withTenants) => {
  for (const registry of registries)
    for (const name of names.slice(0, withTenants))
      for (let i = 0; i < 20; i++) await registry.get(name).execute(() => {}, { partition: `tenant-${i}` });
  process.send('done');
});
process.on('disconnect', () => process.exit());
process.send('ready');
