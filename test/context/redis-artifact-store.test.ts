import { randomUUID } from 'node:crypto';
import { Cluster, type Redis } from 'ioredis';
import { RedisArtifactStore, type RedisArtifactStoreOptions } from 'nestjs-bulkhead/redis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { connect, eventually, IOREDIS_VERSIONS } from '../redis/support.js';
import { available } from '../support/servers/index.mjs';
import { startRedisCluster } from '../support/servers/redis-cluster.mjs';
import { startRedis } from '../support/servers/redis.mjs';
import { BIG_LOG, NEEDLE, setUp } from './fixtures.js';

async function read(store: RedisArtifactStore, path: string, scope?: string) {
  const pieces = await store.open(path, { scope });
  if (!pieces) return undefined;
  let text = '';
  for await (const piece of pieces) text += piece;
  return text;
}

describe.skipIf(!available('redis'))('RedisArtifactStore', () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  let cluster: Awaited<ReturnType<typeof startRedisCluster>>;
  beforeAll(async () => void ([server, cluster] = await Promise.all([startRedis(), startRedisCluster()])));
  afterAll(() => Promise.all([server.stop(), cluster.stop()]));

  const clients: Record<string, () => Redis | Cluster> = {
    'one server': () => connect(server.port),
    'ioredis 5 with a keyPrefix': () =>
      connect(server.port, { keyPrefix: 'app:' }, IOREDIS_VERSIONS[0]!.Redis),
    'Redis Cluster': () => {
      const client = new Cluster(cluster.nodes).on('error', () => {});
      onTestFinished(() => client.disconnect());
      return client;
    },
  };

  describe.each(Object.keys(clients))('on %s', (kind) => {
    const replicas = (...options: RedisArtifactStoreOptions[]) => {
      const prefix = randomUUID();
      return options.map((one) => new RedisArtifactStore(clients[kind]!(), { prefix, ...one })) as any[];
    };

    it('opens on any replica exactly what another saved, for that scope and prefix alone', async () => {
      const [one, other, apart] = replicas({}, {}, { prefix: 'apart' });
      for (const text of ['', '\uFEFFa\r\n\0', `a${'🙂'.repeat(200_000)}`]) {
        const path = await one.save(text, { scope: '{ann}' });
        expect(await read(other, path, '{ann}')).toBe(text);
        for (const scope of [undefined, 'bob', 'null'])
          expect(await read(other, path, scope)).toBeUndefined();
        expect(await read(apart, path, '{ann}')).toBeUndefined();
        expect(await read(other, `../${path}`, '{ann}')).toBeUndefined();
      }
    });

    it('refuses an artifact over its limit in bytes', async () => {
      const [store] = replicas({ maxArtifactBytes: 10 });
      await expect(store.save('é'.repeat(6))).rejects.toMatchObject({ code: 'ARTIFACT_TOO_LARGE' });
      expect(await read(store, await store.save('é'.repeat(5)))).toBe('ééééé');
    });

    it('evicts the oldest of the largest scope, and holds the total across replicas', async () => {
      const stores = replicas({ maxTotalBytes: 1000 }, { maxTotalBytes: 1000 });
      const quiet = await stores[0].save('q'.repeat(100), { scope: 'quiet' });
      const paths = [];
      for (let n = 0; n < 20; n++) paths.push(await stores[n % 2].save('x'.repeat(200), { scope: 'noisy' }));
      const kept = await Promise.all(
        paths.map(async (path) => (await read(stores[0], path, 'noisy')) !== undefined),
      );
      expect(kept).toEqual(paths.map((_, n) => n >= 16));
      expect(await read(stores[1], quiet, 'quiet')).toHaveLength(100);
      expect(await read(stores[0], await stores[0].save('y'.repeat(1000)))).toHaveLength(1000);
    });

    it('keeps each artifact for the maxAge of the store that saved it, and frees its room then', async () => {
      const [brief, lasting] = replicas({ maxAge: 50 }, { maxTotalBytes: 1000 });
      const kept = await lasting.save('a'.repeat(500));
      const gone = await brief.save('b'.repeat(500));
      await eventually(async () => expect(await read(lasting, gone)).toBeUndefined());
      await lasting.save('c'.repeat(500));
      expect(await read(brief, kept)).toHaveLength(500);
    });
  });

  it('shows Redis no scope, and leaves no key behind', async () => {
    const client = connect(server.port, { db: 1 });
    await new RedisArtifactStore(client, { maxAge: 1000 }).save('text', { scope: 'ann@example.com' });
    expect((await client.keys('*')).join()).toMatch(/^(?!.*ann).*bulkhead:artifacts:v1/);
    await eventually(async () => expect(await client.keys('*')).toEqual([]));
  });

  it('opens format 1 as it was first written', async () => {
    const client = connect(server.port);
    const id = '7'.repeat(30);
    await client.hset(`bulkhead:artifacts:v1:{all}:text:74234e98afe7498fb5daf1f36ac2d78a:${id}`, {
      0: 'a',
      1: 'b',
      count: 2,
    });
    expect(await read(new RedisArtifactStore(client), `redis-v1-${id}.txt`)).toBe('ab');
  });

  it('still caps an output while Redis does not answer', async () => {
    const client = connect(server.port);
    void client.blpop('never', 0).catch(() => {});
    const { context } = setUp({ artifacts: new RedisArtifactStore(client, { timeout: 50 }) });
    expect((await context.capToolOutput(BIG_LOG)).text).toMatch(new RegExp(`${NEEDLE}.*not saved`, 's'));
  });
});
