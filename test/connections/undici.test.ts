import { BulkheadRegistry } from 'nestjs-bulkhead';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Pool } from 'undici';
import { expect, it, onTestFinished } from 'vitest';
import { until } from './databases.js';

const registry = new BulkheadRegistry({ defaults: { maxConcurrentCalls: 4 } });

/** The recipe in the docs, against a server that counts its own sockets. */
async function dependency(name: string, answer: RequestListener) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const sockets = { opened: 0, closed: 0 };
  server.on('connection', (socket) => {
    sockets.opened++;
    socket.on('close', () => sockets.closed++);
  });
  const compartment = registry.create(name);
  const pool = new Pool(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, {
    connections: compartment.status().maxConcurrentCalls,
  });
  onTestFinished(() => pool.destroy().then(() => void server.close()));

  const get = (signal?: AbortSignal) =>
    compartment.execute(
      async (permit) => {
        const { statusCode, body } = await pool.request({ method: 'GET', path: '/', signal: permit.signal });
        if (statusCode < 400) return body.json();
        await body.dump();
        throw Object.assign(new Error(`${name} answered ${statusCode}.`), { statusCode });
      },
      { signal },
    );
  return { get, sockets, compartment };
}

it('an undici pool for each dependency keeps one that stalls from the others', async () => {
  let stalled = 0;
  const payments = await dependency('payments', (_, response) => response.write('{', () => stalled++));
  const stock = await dependency('stock', (_, response) => response.end('{"left":3}'));

  const controller = new AbortController();
  const flood = Promise.allSettled(Array.from({ length: 50 }, () => payments.get(controller.signal)));
  await until(() => stalled === 4);
  expect(await stock.get()).toEqual({ left: 3 });
  await expect(payments.get()).rejects.toMatchObject({ reason: 'full' });
  expect(payments.sockets).toEqual({ opened: 4, closed: 0 });

  controller.abort();
  await flood;
  await until(() => payments.sockets.closed >= 4);
  expect(payments.compartment.status().active).toBe(0);
});

it('an error answer frees the slot and keeps the socket', async () => {
  const { get, sockets } = await dependency('shipping', (_, response) => response.writeHead(500).end('down'));
  for (let call = 0; call < 10; call++) await expect(get()).rejects.toThrow('answered 500');
  expect(sockets.closed).toBe(0);
});
