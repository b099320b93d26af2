import { describe, expect, it, onTestFinished } from 'vitest';
import { attempt } from '../core/support.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { connect, eventually, instance, isWokenByRelease, startReplicas, used } from './support.js';

const KEY = 'bulkhead:v1:{c}:quota';

for (const flavor of ['redis', 'valkey'] as const) {
  describe.skipIf(!available(flavor))(`a quota between processes, on ${flavor}`, { timeout: 180_000 }, () => {
    async function start() {
      const server = await startRedis({ flavor });
      onTestFinished(async () => {
        await server.stop();
      });
      return server;
    }

    it('is spent whole and in equal parts by three replicas, and by the others once one is killed', async () => {
      const { port } = await start();
      // One run for each way of waiting.
      const { replicas, offerFor, flood } = await startReplicas(
        { port },
        { maxWaitDuration: flavor === 'redis' ? 0 : 200 },
      );
      expect(await flood()).toBeGreaterThan(0.75);

      const [victim, ...survivors] = replicas;
      const admin = connect(port);
      await admin.flushall();
      victim!.send('offer', offerFor(60_000)).catch(() => {});
      await eventually(async () => expect(await admin.hget(KEY, 'claims')).toContain('want'));
      victim!.signal('SIGKILL');
      await victim!.exited;
      // The bucket is all but full again, and the dead replica's claim still stands.
      await admin.hset(KEY, 'spent', 1e-9, 'rate', 1e-15);
      expect(await flood(survivors)).toBeGreaterThan(0.75);
    });

    it('follows onUnavailable while the server is stopped, and starts full when it is back empty', async () => {
      const server = await start();
      const quota = { tokens: 10, per: '1d' } as const;
      const [strict, lenient] = (
        ['reject', { maxConcurrentCalls: 3, quota: { ...quota, tokens: 4 } }] as const
      ).map((onUnavailable) =>
        instance(connect(server.port, { maxRetriesPerRequest: 0 }), {
          cluster: { maxConcurrentCalls: 9, quota, onUnavailable },
        }),
      );
      await strict!.acquire({ cost: 10 });
      expect(await attempt(lenient!)).toBe('quota-exhausted');

      await server.kill();
      expect(await attempt(strict!)).toBe('store-unavailable');
      await lenient!.acquire({ cost: 3 });
      expect([await attempt(lenient!), await attempt(lenient!)]).toEqual(['admitted', 'store-unavailable']);

      await server.restart();
      const admin = connect(server.port);
      await eventually(async () => expect(await used(admin)).toBe(2));
      await eventually(async () => expect(await attempt(strict!, { cost: 10 })).toBe('admitted'));
      expect(await attempt(lenient!)).toBe('quota-exhausted');
      expect(await isWokenByRelease(admin, { compartment: 'other' })).toBe(true);
    });
  });
}
