import { once } from 'node:events';
import { createConnection, createServer, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import type { Redis } from 'ioredis';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { attempt } from '../core/support.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { startRedisSentinel } from '../support/servers/redis-sentinel.mjs';
import { ask, connect, eventually, instance, IOREDIS_VERSIONS, limitOf, storeOn, used } from './support.js';

/** Longer than any test, so that nothing is put right by expiry or by a regular renewal. */
const LONG = { leaseDuration: '10m' } as const;

async function started<Server extends { stop(): Promise<unknown> }>(starting: Promise<Server>) {
  const server = await starting;
  onTestFinished(async () => {
    await server.stop();
  });
  return server;
}

/** Stands for a host name: new connections go to the `target` of the moment, and open ones stay. */
async function startAlias(target: number) {
  const alias = { target, port: 0 };
  const server = createServer((socket) =>
    pipeline(socket, createConnection(alias.target, '127.0.0.1'), socket, () => {}),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(alias, { port: (server.address() as AddressInfo).port });
}

const channelsOn = (admin: Redis) => admin.pubsub('CHANNELS', 'bulkhead:*');

describe.skipIf(!available('redis')).each(IOREDIS_VERSIONS)(
  'ioredis $version',
  { timeout: 90_000 },
  ({ Redis }) => {
    it.each(['SIGSTOP', 'SIGKILL'])(
      'follows Sentinel, with leases, quotas and wake-ups, after a %s of the primary',
      async (signal) => {
        const { primary, replica, options } = await started(startRedisSentinel());
        const [before, after] = [connect(primary.port), connect(replica.port)];
        const client = connect(0, options, Redis);
        const compartment = instance(client, limitOf(2), LONG);
        const permit = await compartment.acquire();
        const cluster = {
          quota: { tokens: 10, per: '1d' },
          onUnavailable: { quota: { tokens: 2, per: '1d' } },
        } as const;
        const metered = instance(client, { cluster }, { name: 'metered' });
        await metered.acquire({ cost: 7 });
        await eventually(async () => expect(await after.exists('bulkhead:v1:{metered}:quota')).toBe(1));
        const waiter = storeOn(client, LONG);
        const onRoom = vi.fn();
        await ask(waiter, { onRoom });
        await eventually(async () => expect(await channelsOn(before)).toHaveLength(1));

        process.kill(primary.pid, signal);
        const during = [attempt(compartment), attempt(metered, { cost: 2 }), attempt(metered, { cost: 8 })];
        expect(await Promise.all(during)).toEqual(['store-unavailable', 'admitted', 'store-unavailable']);
        await vi.waitFor(() => expect(compartment.status().cluster!.store).toBe('up'), { timeout: 60_000 });
        await eventually(async () => expect(await used(after)).toBe(1));
        await eventually(() => expect(onRoom).toHaveBeenCalledTimes(2));
        expect(await channelsOn(after)).toHaveLength(1);

        expect(await ask(waiter, { onRoom })).toMatchObject({ granted: false });
        permit.release();
        await eventually(() => expect(onRoom).toHaveBeenCalledTimes(3));
        expect(await ask(waiter)).toMatchObject({ granted: true });

        // The replica knows what was spent before. The call of the outage is not charged.
        await eventually(() => expect(metered.status().cluster!.store).toBe('up'));
        await eventually(async () => expect(await attempt(metered, { cost: 3 })).toBe('admitted'));
        expect(await attempt(metered)).toBe('quota-exhausted');
      },
    );

    it('sets its leases to what it holds after a planned failover, and aborts no call', async () => {
      const sentinel = await started(startRedisSentinel({ downAfterMs: 30_000 }));
      const after = connect(sentinel.replica.port);
      const clients = [connect(0, sentinel.options, Redis), connect(0, sentinel.options, Redis)];
      const [idle, busy] = clients.map((client) => instance(client, limitOf(3, 2), LONG));
      const old = [
        await idle!.acquire({ partition: 'a', weight: 2 }),
        await busy!.acquire({ partition: 'b' }),
      ];
      await eventually(async () => expect(await used(after)).toBe(3));

      await sentinel.failOver();
      for (const permit of old) permit.release();
      await idle!.execute(() => {});
      const permit = await busy!.acquire({ partition: 'c' });
      expect(await used(after)).toBe(3);
      // As Sentinel does some seconds later. The busy process first, which finds the new primary full.
      const sent = vi.spyOn(clients[1]!, 'sendCommand');
      clients[1]!.disconnect(true);
      await new Promise((resolve) => clients[1]!.once('ready', resolve));
      clients[0]!.disconnect(true);

      await eventually(async () => expect([await used(after), await after.dbsize()]).toEqual([1, 2]));
      await eventually(() =>
        expect(sent.mock.calls.flatMap(([{ args }]) => args).join()).toContain('["check"'),
      );
      expect(await attempt(busy!, { partition: 'a', weight: 2 })).toBe('admitted');
      expect(permit.signal.aborted).toBe(false);
    });

    it('reconnects when its primary is demoted with connections open', async () => {
      const [old, next] = await Promise.all([started(startRedis()), started(startRedis())]);
      const alias = await startAlias(old.port);
      const compartment = instance(connect(alias.port, {}, Redis), limitOf(2), LONG);
      await compartment.acquire();
      alias.target = next.port;
      await connect(old.port).replicaof('127.0.0.1', next.port);
      await eventually(async () => expect(await attempt(compartment)).toBe('admitted'));
      expect(await attempt(compartment, { weight: 2 })).toBe('cluster-full');
    });

    it('does not reconnect while Sentinel names the same primary, which would run commands twice', async () => {
      const { primary, options } = await started(startRedisSentinel({ downAfterMs: 60_000 }));
      const client = connect(0, options, Redis);
      const compartment = instance(client, limitOf(1));
      await client.ping();
      const [lookups, reconnects] = [vi.spyOn(client, 'duplicate'), vi.spyOn(client, 'disconnect')];
      process.kill(primary.pid, 'SIGSTOP');
      await attempt(compartment);
      await eventually(() => expect(lookups).toHaveBeenCalledTimes(2));
      expect(reconnects).not.toHaveBeenCalled();
    });

    it('tells a holder whose slot went to another call while it was away', async () => {
      const { port } = await started(startRedis());
      const [client, other] = [connect(port, {}, Redis), connect(port)];
      const { signal } = await instance(client, limitOf(1), LONG).acquire();
      await other.flushall();
      await instance(other, limitOf(1), LONG).acquire();
      client.disconnect(true);
      await eventually(() => expect(signal.aborted).toBe(true));
    });

    it('replaces a connection for wake-ups that has gone silent', async () => {
      const [main, frozen] = await Promise.all([started(startRedis()), started(startRedis())]);
      const [alias, admin] = [await startAlias(main.port), connect(main.port)];
      const compartment = instance(connect(alias.port, {}, Redis), { ...limitOf(1), maxWaitDuration: '1m' });
      await compartment.acquire();
      alias.target = frozen.port;
      void attempt(compartment);
      const frozenAdmin = connect(frozen.port);
      await eventually(async () => expect(await channelsOn(frozenAdmin)).toHaveLength(1));
      alias.target = main.port;
      process.kill(frozen.pid, 'SIGSTOP');
      await eventually(async () => expect(await channelsOn(admin)).toHaveLength(1));
    });
  },
);
