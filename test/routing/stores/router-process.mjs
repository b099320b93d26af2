// A router in a process of its own: `place` races others for new tenants, and `crash` dies in the middle of a move.
import { once } from 'node:events';
import { CellRouter, FileCellStore, RedisCellStore } from 'nestjs-bulkhead/routing';

const { action, where, cells, tenants } = JSON.parse(process.argv[2]);

async function openStore() {
  if (where.path) return new FileCellStore(where);
  const { Cluster, Redis } = await import('ioredis');
  const client = where.cluster ? new Cluster([where.url]) : new Redis(where.url);
  await once(client, 'ready');
  return new RedisCellStore(client, { prefix: where.prefix });
}

const router = new CellRouter({ cells, store: await openStore(), storeTimeout: '25s' });
process.on('disconnect', () => process.exit());
process.send('ready');
await once(process, 'message');

if (action === 'crash')
  await router.move(tenants[0], 'b', { waitBeforeCopy: 0, copy: () => process.kill(process.pid, 'SIGKILL') });

const placed = {};
const queue = tenants.values();
async function placeSome() {
  for (const tenant of queue) placed[tenant] = await router.cellFor(tenant).catch((error) => error.reason);
}
await Promise.all(Array.from({ length: 8 }, placeSome));
process.send(placed);
