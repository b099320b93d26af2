import { once } from 'node:events';
import { connect } from 'node:net';
import fc from 'fast-check';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { BulkheadAdminServer } from 'nestjs-bulkhead/admin';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Access } from '../../lib/admin/access.js';
import { parseAdminOptions } from '../../lib/admin/options.js';
import { send } from '../support/nest.js';
import { available, startNginx } from '../support/servers/index.mjs';
import { startAdmin, token } from './support.js';

const signed = { authorization: `Bearer ${token}` };
const body = { compartment: 'payments', maxConcurrentCalls: 5 };
const create = (options) => () => new BulkheadAdminServer(new BulkheadRegistry(), options);

describe('the admin server', () => {
  it('resizes, which starts a waiter, and tells what was configured', async () => {
    const { registry, port } = await startAdmin(
      { token },
      { payments: { maxConcurrentCalls: 0, maxWaitDuration: '1m' } },
    );
    const waiter = registry.get('payments').execute(() => 'ran');
    expect((await send(port, 'POST /resize', { body, headers: signed })).body).toEqual({
      ...body,
      previous: 0,
    });
    expect(await waiter).toBe('ran');
    expect((await send(port, 'GET /status', { headers: signed })).body.compartments.payments).toMatchObject({
      limit: 5,
      configuredCalls: 0,
    });
  });

  it('keeps five minutes of rejections, also of a compartment that is created later', async () => {
    vi.useFakeTimers({ toFake: ['performance', 'setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const { registry, port } = await startAdmin();
    const recent = async () => (await send(port, 'GET /status')).body.compartments.late.recent;
    vi.advanceTimersByTime(60_000);
    const late = registry.create('late', { maxConcurrentCalls: 10 });
    for (let call = 0; call < 30; call++) late.tryAcquire();
    vi.advanceTimersByTime(5000);
    expect(await recent()).toEqual({
      admittedPerSecond: 2,
      rejectedPerSecond: 4,
      rejected: [20, 0],
      rejectedBy: { full: 20 },
    });
    vi.advanceTimersByTime(290_000);
    expect(await recent()).toMatchObject({ rejectedPerSecond: 0, rejected: [20, ...Array(59).fill(0)] });
    vi.advanceTimersByTime(5000);
    expect(await recent()).toEqual({
      admittedPerSecond: 0,
      rejectedPerSecond: 0,
      rejected: Array(60).fill(0),
      rejectedBy: {},
    });
  });

  it.each([
    [{ ...body, compartment: 'paymnts' }, 404, 'Did you mean payments?'],
    [{ ...body, maxConcurrentCalls: -1 }, 400, 'body.maxConcurrentCalls must be a whole number of 0 or more'],
    [{ compartment: 'payments', maxConcurentCalls: 5 }, 400, 'Did you mean maxConcurrentCalls?'],
    [undefined, 400, 'The body must be JSON'],
    [{ ...body, compartment: 'x'.repeat(5000) }, 413, 'over 4096 bytes'],
  ])('answers bad resize %# with the cause', async (body, status, message) => {
    const { registry, port } = await startAdmin({ token });
    const answer = await send(port, 'POST /resize', { body, headers: signed });
    expect(answer).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
    expect(registry.status().payments!.limit).toBe(2);
  });

  it('refuses a body of unknown length, an unknown path and a wrong method', async () => {
    const { port } = await startAdmin({ token });
    const headers = { ...signed, 'transfer-encoding': 'chunked' };
    expect((await send(port, 'POST /resize', { body, headers })).status).toBe(411);
    expect((await send(port, 'GET /nothing')).status).toBe(404);
    expect(await send(port, 'GET /resize')).toMatchObject({ status: 405, headers: { allow: 'POST' } });
  });

  it('names a port in use, and can try again once it is free', async () => {
    const { registry, admin, port } = await startAdmin();
    const second = new BulkheadAdminServer(registry, { port });
    onTestFinished(() => second.close());
    await expect(second.listen()).rejects.toThrow(`admin.port ${port} is in use on 127.0.0.1.`);
    await admin.close();
    await second.listen();
    expect((await send(port, 'GET /status')).status).toBe(200);
  });

  it('closes while a request is half sent', async () => {
    const { admin, port } = await startAdmin({ token });
    const socket = connect(port, '127.0.0.1');
    socket.write(
      `POST /resize HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${token}\r\nExpect: 100-continue\r\nContent-Length: 50\r\n\r\n`,
    );
    await once(socket, 'data');
    await Promise.all([admin.close(), once(socket, 'close')]);
    expect(admin.url).toBeUndefined();
  });
});

describe('access to the admin server', () => {
  it.each([
    ['no token', {}, 401],
    ['a wrong token', { authorization: `Bearer ${token}x` }, 401],
    ['another site', { ...signed, 'sec-fetch-site': 'cross-site' }, 403],
    ['another port of this machine', { ...signed, 'sec-fetch-site': 'same-site' }, 403],
    ['another origin', { ...signed, origin: 'https://other.example' }, 403],
  ])('refuses a resize with %s', async (_, headers, status) => {
    const { registry, port } = await startAdmin({ token });
    expect((await send(port, `POST /resize?token=${token}`, { body, headers })).status).toBe(status);
    expect(registry.status().payments!.limit).toBe(2);
  });

  it.skipIf(!available('nginx'))(
    "needs a token that is set, also behind nginx's plain proxy_pass",
    async () => {
      const { registry, url, port } = await startAdmin(
        { token },
        { api: { partitions: { maxConcurrentCalls: 1 } } },
      );
      await registry.get('api').acquire({ partition: 'secret-tenant' });
      const nginx = await startNginx(
        (own) => `server { listen 127.0.0.1:${own}; location / { proxy_pass ${url}; } }`,
      );
      onTestFinished(() => nginx.stop());
      for (const through of [nginx.port, port]) {
        expect((await send(through, 'GET /status')).status).toBe(401);
        const answer = await send(through, 'GET /status', { headers: signed });
        expect(JSON.stringify(answer.body)).toContain('secret-tenant');
      }
    },
  );

  it('is read-only when no token is set', async () => {
    const { port } = await startAdmin({ token: '' });
    expect((await send(port, 'GET /status')).body.readOnly).toBe(true);
    expect((await send(port, 'POST /resize', { body, headers: { authorization: 'Bearer ' } })).status).toBe(
      403,
    );
  });

  it.each(['other.example', 'localhost.other.example', '127.0.0.1.other.example:80'])(
    'gives data under the name %s only for the token',
    async (host) => {
      const [open, guarded] = [await startAdmin(), await startAdmin({ token })];
      expect((await send(open.port, 'GET /status', { headers: { host } })).status).toBe(403);
      expect((await send(guarded.port, 'GET /status', { headers: { host } })).status).toBe(401);
      expect((await send(guarded.port, 'GET /status', { headers: { host, ...signed } })).status).toBe(200);
    },
  );

  it('needs the token for reading on any other address, whatever Host says', () => {
    expect(create({ host: '0.0.0.0' })).toThrow(
      "admin.host '0.0.0.0' can be reached from other machines, so it needs a token.",
    );
    const access = new Access(parseAdminOptions({ host: '0.0.0.0', token }));
    expect(() => access.checkRead({ host: 'localhost' })).toThrow('Send the admin token');
    expect(() => access.checkRead({ host: 'localhost', ...signed })).not.toThrow();
  });

  it('accepts nothing but the whole token', () => {
    const access = new Access(parseAdminOptions({ token }));
    const nearly = fc
      .tuple(fc.nat(token.length), fc.string())
      .map(([kept, rest]) => token.slice(0, kept) + rest);
    fc.assert(
      fc.property(nearly, (given) => {
        fc.pre(given !== token);
        expect(() => access.checkChange({ authorization: `Bearer ${given}` })).toThrow(/token/);
      }),
      { seed: 7 },
    );
  });

  it('refuses a weak token without repeating it', () => {
    expect(create({ token: 'hunter2' })).toThrow(/^admin.token must be a string of 16 or more (?!.*hunter2)/);
  });

  it('forbids framing, outside assets and caching, and shares nothing with other origins', async () => {
    const { headers } = await send((await startAdmin()).port, 'GET /');
    expect(headers['content-security-policy']).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
    expect(headers['content-security-policy']).not.toContain('unsafe');
    expect(headers['cache-control']).toBe('no-store');
    expect(headers['access-control-allow-origin']).toBeUndefined();
  });
});
