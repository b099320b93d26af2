// Many registries in one process, each with its own client and store, so that Redis sees each as a process.
import { Logger } from '@nestjs/common';
import { Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisFleetStore } from 'nestjs-bulkhead/redis';

const { port, processes, compartments } = JSON.parse(process.argv[2]);
const names = Array.from({ length: compartments }, (_, i) => (i === 0 ? 'api' : `Controller${i}.handle`));
Logger.overrideLogger(false);

const registries = [];
const members = [];
const prepared = new Map();
for (let i = 0; i < processes; i++) {
  const store = new RedisFleetStore(new Redis({ host: '127.0.0.1', port }), { prefix: 'large' });
  const fleetStore = {
    join(member) {
      members.push(member);
      return store.join({ ...member, report: () => prepared.get(member) ?? member.report() });
    },
  };
  registries.push(
    new BulkheadRegistry({ fleetStore, compartments: Object.fromEntries(names.map((name) => [name, {}])) }),
  );
  await registries[i].fleet.ready();
}

// `withTenants` compartments get calls from twenty tenants. Real processes each have a core to write their report on,
// which `isPrepared` stands in for by writing it beforehand.
process.on('message', async ({ withTenants, isPrepared }) => {
  for (const registry of registries)
    for (const name of names.slice(0, withTenants))
      for (let i = 0; i < 20; i++) await registry.get(name).execute(() => {}, { partition: `tenant-${i}` });
  prepared.clear();
  if (isPrepared) for (const member of members) prepared.set(member, member.report());
  process.send('done');
});
process.on('disconnect', () => process.exit());
process.send('ready');
