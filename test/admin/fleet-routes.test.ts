import { describe, expect, it } from 'vitest';
import { send } from '../support/nest.js';
import { startAdmin, token } from './support.js';

const headers = { authorization: `Bearer ${token}` };
const change = { compartment: 'payments', options: { maxConcurrentCalls: 5 } };

async function start() {
  const { registry, port } = await startAdmin({ token });
  return { registry, ask: (route: string, body?: object) => send(port, route, { body, headers }) };
}

describe("the fleet's routes", () => {
  it('override a tenant, list it, and clear it', async () => {
    const { registry, ask } = await start();
    const tenant = { compartment: 'payments', partition: 'acme' };
    const blocked = { ...tenant, options: { maxConcurrentCalls: 0 }, note: 'flood' };
    const { body: stored } = await ask('POST /override', { ...blocked, ttl: '2h' });
    expect(stored).toEqual({
      ...blocked,
      createdAt: expect.any(Number),
      expiresAt: stored.createdAt + 7_200_000,
    });
    expect(registry.get('payments').tryAcquire({ partition: 'acme' })).toBeUndefined();
    expect((await ask('GET /fleet')).body).toMatchObject({
      store: 'none',
      processes: [{ id: registry.fleet.processId, pid: process.pid }],
      compartments: { payments: { totals: { rejected: 1 }, topPartitions: [{ partition: 'acme' }] } },
      overrides: [stored],
    });
    expect((await ask('POST /clear', tenant)).body).toEqual({ ...tenant, cleared: true });
    expect((await ask('POST /clear', tenant)).body.cleared).toBe(false);
    expect(registry.get('payments').tryAcquire({ partition: 'acme' })).toBeDefined();
  });

  it('say when an override hides a resize, which takes effect once it ends', async () => {
    const { registry, ask } = await start();
    await ask('POST /override', change);
    expect(
      (await ask('POST /resize', { compartment: 'payments', maxConcurrentCalls: 9 })).body,
    ).toMatchObject({
      hiddenBy: change,
      message: expect.stringContaining("An override keeps 'payments' at 5."),
    });
    await ask('POST /clear', { compartment: 'payments' });
    expect(registry.status().payments!.limit).toBe(9);
  });

  it.each([
    ['/override', { ...change, compartment: 'paymnts' }, 404, 'Did you mean payments?'],
    ['/override', { compartment: 'payments' }, 400, 'body.options is required'],
    ['/override', { ...change, options: { maxConcurentCalls: 1 } }, 400, 'Did you mean maxConcurrentCalls?'],
    ['/override', { ...change, ttl: 'soon' }, 400, 'ttl must be a duration'],
    ['/override', { ...change, partition: null }, 400, "must be a tenant's key"],
    ['/override', { ...change, tenant: 'acme' }, 400, 'body.tenant is not an option'],
    ['/clear', { compartment: 'paymnts' }, 404, 'Did you mean payments?'],
    ['/clear', { compartment: 'payments', partition: { toString: 1 } }, 400, "must be a tenant's key"],
    ['/pause', { compartment: 'payments' }, 400, 'body.duration is required'],
    ['/pause', { compartment: 'payments', duration: 'soon' }, 400, 'duration must be a duration'],
    ['/resume', { compartment: 'paymnts' }, 404, 'Did you mean payments?'],
    ['/resize', { compartment: 'payments', maxConcurrentCalls: 1e20 }, 400, 'too large'],
  ])('answer bad request %# to %s with the cause', async (path, body, status, message) => {
    const { registry, ask } = await start();
    const answer = await ask(`POST ${path}`, body);
    expect(answer).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
    expect(await registry.fleet.overrides()).toEqual([]);
  });

  it.each([
    ['GET /fleet', undefined, 200],
    ['POST /override', change, 403],
    ['POST /clear', { compartment: 'payments' }, 403],
    ['POST /pause', { compartment: 'payments', duration: '1m' }, 403],
    ['POST /resume', { compartment: 'payments' }, 403],
  ])('guard %s as the others are', async (route, body, withNoTokenSet) => {
    const [open, guarded] = [await startAdmin(), await startAdmin({ token })];
    const answers = await Promise.all([
      send(open.port, route, { body }),
      send(open.port, route, { body, headers: { host: 'other.example' } }),
      send(guarded.port, route, { body }),
      send(guarded.port, route, { body, headers: { ...headers, 'sec-fetch-site': 'cross-site' } }),
    ]);
    expect(answers.map(({ status }) => status)).toEqual([withNoTokenSet, 403, 401, 403]);
    expect([await open.registry.fleet.overrides(), await guarded.registry.fleet.overrides()]).toEqual([
      [],
      [],
    ]);
  });
});
