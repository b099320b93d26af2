import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { FileCellStore, ShardRouter } from 'nestjs-bulkhead/routing';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createGateway, type GatewayOptions } from '../../sample-app/src/gateway/gateway.js';
import { deferred } from '../support/async.js';

type RequestOptions = { method?: string; path?: string; headers?: Record<string, string> };
type Handler = (request: IncomingMessage, response: ServerResponse, node: string) => unknown;

const seed = 'test';
const answerWithId: Handler = (_request, response, node) => response.end(node);
const hangUp: Handler = (request) => request.socket.destroy();
const hairTrigger = { minimumNumberOfCalls: 1, waitDurationInOpenState: '1m' };

/** Real upstreams that record each request, and answer with `handle`. */
async function startNodes(count: number) {
  const fleet = {
    handle: answerWithId,
    hits: [] as string[],
    nodes: [] as { id: string; address: string }[],
  };
  for (let index = 0; index < count; index++) {
    const id = `n${index}`;
    const server = createServer((request, response) => {
      fleet.hits.push(id);
      fleet.handle(request, response, id);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    fleet.nodes.push({ id, address: `127.0.0.1:${(server.address() as AddressInfo).port}` });
  }
  return fleet;
}

async function startGateway(options: object) {
  const gateway = await createGateway({ seed, ...options } as GatewayOptions);
  const url = await gateway.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(async () => {
    gateway.server.closeAllConnections();
    await gateway.close();
  });
  const open = ({ headers, ...rest }: RequestOptions = {}) =>
    request(url, { agent: false, headers: { 'x-tenant-id': 'acme', ...headers }, ...rest }).on(
      'error',
      () => {},
    );
  async function send(options?: RequestOptions, body?: string) {
    const [response] = await once(open(options).end(body), 'response');
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  }
  return { gateway, open, send };
}

async function start(count: number, shardSize: number, options?: object) {
  const fleet = await startNodes(count);
  const layout = { nodes: fleet.nodes, shardSize };
  const shard = new ShardRouter({ ...layout, seed }).shardFor('acme').sort();
  return { fleet, shard, ...(await startGateway({ layout, ...options })) };
}

describe('placement', () => {
  it("uses all of the tenant's shard and nothing else", async () => {
    const { fleet, shard, send } = await start(6, 2);
    for (let turn = 0; turn < 40; turn++) await send();
    expect([...new Set(fleet.hits)].sort()).toEqual(shard);
    expect((await send({ headers: { 'x-tenant-id': '' } })).status).toBe(400);
  });

  it('sends a traffic class to its pool', async () => {
    const [shared, reports] = (await startNodes(2)).nodes;
    const { send } = await startGateway({
      layout: {
        nodes: [shared],
        shardSize: 1,
        pools: { slow: { nodes: [reports], trafficClasses: ['reports'] } },
      },
      trafficClasses: { '/reports': 'reports' },
    });
    expect([(await send({ path: '/orders' })).body, (await send({ path: '/reports/1' })).body]).toEqual([
      'n0',
      'n1',
    ]);
  });

  it('keeps tenants in their cells across a restart, and refuses more than fit', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'bulkhead-gateway-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const { nodes } = await startNodes(2);
    const cells = nodes.map((node) => ({
      id: `cell-${node.id}`,
      capacity: 1,
      layout: { nodes: [node], shardSize: 1 },
    }));
    const options = { cells, cellFile: join(folder, 'cells') };
    const as = (tenant: string) => ({ headers: { 'x-tenant-id': tenant } });
    expect((await (await startGateway(options)).send(as('first'))).body).toBe('n0');
    const { send } = await startGateway(options);
    expect([(await send(as('second'))).body, (await send(as('first'))).body]).toEqual(['n1', 'n0']);
    expect(await send(as('third'))).toMatchObject({
      status: 503,
      body: expect.stringContaining('all-cells-full'),
    });

    const marked = { cell: 'cell-n0', move: { to: 'cell-n1', id: 'm1' } };
    const store = new FileCellStore({ path: options.cellFile });
    await store.replace({ tenant: 'first', from: { cell: 'cell-n0' }, to: marked, capacity: 2 });
    expect(await (await startGateway(options)).send(as('first'))).toMatchObject({
      status: 503,
      body: expect.stringContaining('tenant-moving'),
    });
  });
});

describe('bodies', () => {
  it('streams both ways, before either has ended', async () => {
    const { fleet, open } = await start(1, 1);
    fleet.handle = (request, response) => request.pipe(response);
    const upload = open({ method: 'POST', headers: { 'content-type': 'application/json' } });
    upload.write('{ not json');
    const [response] = await once(upload, 'response');
    expect(String((await once(response, 'data'))[0])).toBe('{ not json');
    const rest = text(response);
    upload.end('x'.repeat(3_000_000));
    expect(await rest).toHaveLength(3_000_000);
  });

  // nginx speaks HTTP/1.0 to an upstream by default, and there a closed connection is the end of a whole body.
  it.each([
    ['1.0', 'breaks off'],
    ['1.0', 'stalls'],
    ['1.1', 'breaks off'],
    ['1.1', 'stalls'],
  ])('resets an HTTP/%s connection when the node %s in the middle of a body', async (version, failure) => {
    const { fleet, gateway } = await start(1, 1, { timeoutMs: 1000 });
    const arrived = deferred<ServerResponse>();
    fleet.handle = (_request, response) => (response.write('half'), arrived.resolve(response));
    const client = connect((gateway.server.address() as AddressInfo).port, '127.0.0.1');
    client.write(`GET / HTTP/${version}\r\nhost: gateway\r\nx-tenant-id: acme\r\n\r\n`);
    await once(client, 'data');
    if (failure === 'breaks off') (await arrived.promise).destroy();
    await expect(once(client, 'close')).rejects.toMatchObject({ code: 'ECONNRESET' });
  });

  it('breaks off an upload that its client broke off', async () => {
    const { fleet, open } = await start(1, 1);
    const arrived = deferred<IncomingMessage>();
    fleet.handle = (request) => arrived.resolve(request);
    const upload = open({ method: 'POST' });
    upload.write('half');
    const body = text(await arrived.promise);
    upload.destroy();
    await expect(body).rejects.toThrow('aborted');
  });

  it('passes on the method, path, query and status', async () => {
    const { fleet, send } = await start(1, 1);
    fleet.handle = async (request, response) =>
      response.writeHead(418).end(`${request.method} ${request.url} ${await text(request)}`);
    const headers = { expect: '100-continue', 'keep-alive': 'timeout=5' };
    expect(await send({ method: 'PUT', path: '/a/b?c=d%20e', headers }, 'tea')).toMatchObject({
      status: 418,
      body: 'PUT /a/b?c=d%20e tea',
    });
  });
});

describe('retries', () => {
  it('tries a GET once on each node of the shard, and on no other', async () => {
    const { fleet, shard, send } = await start(6, 3);
    fleet.handle = hangUp;
    expect((await send()).status).toBe(502);
    expect(fleet.hits.sort()).toEqual(shard);
  });

  it('hides the loss of one node from GETs', async () => {
    const { fleet, shard, send } = await start(4, 2);
    fleet.handle = (...args) => (args[2] === shard[0] ? hangUp : answerWithId)(...args);
    for (let turn = 0; turn < 20; turn++) expect(await send()).toMatchObject({ status: 200, body: shard[1] });
  });

  it.each([
    ['a POST', 'POST', 'order', hangUp, 502],
    ['a DELETE with no body', 'DELETE', undefined, hangUp, 502],
    ['a GET that timed out', 'GET', undefined, () => {}, 504],
    [
      'a GET that was answered with 503',
      'GET',
      undefined,
      ((_, response) => response.writeHead(503).end()) as Handler,
      503,
    ],
  ])('sends %s only once', async (_name, method, body, handle, status) => {
    const { fleet, send } = await start(3, 3, status === 504 ? { timeoutMs: 1000 } : {});
    fleet.handle = handle;
    expect((await send({ method }, body)).status).toBe(status);
    expect(fleet.hits).toHaveLength(1);
  });
});

describe("each node's compartment", () => {
  it('is held until the response ends, and a refused POST goes whole to the next node', async () => {
    const { fleet, shard, open, send } = await start(4, 2, { upstream: { maxConcurrentCalls: 1 } });
    const held = deferred();
    fleet.handle = async (request, response) => {
      response.write(await text(request));
      await held.promise;
      response.end();
    };
    const post = async (body: string) => (await once(open({ method: 'POST' }).end(body), 'response'))[0];
    const responses = [await post('one'), await post('two')];
    expect(await send()).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
    expect(fleet.hits.toSorted()).toEqual(shard);
    held.resolve();
    expect(await Promise.all(responses.map((response) => text(response)))).toEqual(['one', 'two']);
    expect((await send()).status).toBe(200);
  });

  it.each<[string, Handler]>([
    ['hangs up', hangUp],
    ['answers 500', (_request, response) => response.writeHead(500).end()],
    ['breaks off its response', (_request, response) => response.write('half', () => response.destroy())],
  ])('stops sending to a node that %s', async (_name, handle) => {
    const { fleet, send } = await start(1, 1, { upstream: { circuitBreaker: hairTrigger } });
    fleet.handle = handle;
    await send().catch(() => {});
    expect(await send()).toMatchObject({ status: 503, body: expect.stringContaining('circuit-open') });
    expect(fleet.hits).toHaveLength(1);
  });

  it.each(['its upload', 'the wait', 'the download'])(
    'gets its slot back, and blames no node, when a client leaves during %s',
    async (stage) => {
      const upstream = { maxConcurrentCalls: 1, circuitBreaker: hairTrigger };
      const { fleet, gateway, open, send } = await start(1, 1, { upstream });
      const arrived = deferred<ServerResponse>();
      fleet.handle = (_request, response) => arrived.resolve(response);
      const connection = once(gateway.server, 'connection');
      const client = open({ method: stage === 'its upload' ? 'POST' : 'GET' });
      if (stage === 'its upload') client.write('half');
      else client.end();
      const response = await arrived.promise;
      if (stage === 'the download') {
        response.write('half');
        await once(client, 'response');
      }
      const [socket] = await connection;
      await new Promise((resolve) => (socket.on('close', resolve), client.destroy()));
      if (stage === 'the wait') response.write('late');

      fleet.handle = answerWithId;
      await vi.waitFor(async () => expect(await send()).toMatchObject({ status: 200 }), 5000);
    },
  );
});
