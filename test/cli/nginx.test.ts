import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, get, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { ShardRouter } from 'nestjs-bulkhead/routing';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { available, startNginx } from '../support/servers/index.mjs';
import { command, file, named } from './support.js';

const seed = 'a-very-secret-seed';
const documented = /```nginx\nhttp \{(.*?)\}\n```/s.exec(
  readFileSync('docs/routing/proxies.md', 'utf8'),
)![1]!;

describe.runIf(available('nginx'))("the generated file, in the docs' nginx block", () => {
  const awkward = [
    ...'default|include|hostnames|volatile|~.*|*.example.com|.*|-|1 t1|Twin|twin|$host|${host}'.split('|'),
    ...`a"; } server { listen 1; } #|it's|back\\slash\\|\\Q|a b|#|Zoë 東京 🙂`.split('|'),
    'x'.repeat(128),
    '東'.repeat(256),
    ...fc.sample(fc.stringMatching(/^[!-~]{1,12}$/), { seed: 6, numRuns: 100 }),
  ];
  const listed = [...awkward, ...named('t', 3000)];
  const servers = new Map<string, Server>();
  let router: ShardRouter;
  let configuration: string;
  let nginx: Awaited<ReturnType<typeof startNginx>>;

  let answer: ((id: string) => RequestListener) | undefined;
  afterEach(() => void (answer = undefined));

  async function startNodes(ids: string[]) {
    return Promise.all(
      ids.map(async (id) => {
        const server = createServer((request, response) =>
          answer ? answer(id)(request, response) : response.end(id),
        ).listen(0, '127.0.0.1');
        await once(server, 'listening');
        servers.set(id, server);
        return { id, address: `127.0.0.1:${(server.address() as AddressInfo).port}` };
      }),
    );
  }

  /** The nodes that answer in two requests, since nginx takes turns. */
  async function reached(tenant: string | undefined, path = '/') {
    const headers = tenant === undefined ? {} : { 'x-tenant-id': Buffer.from(tenant).toString('latin1') };
    const answers = new Set<string>();
    for (let turn = 0; turn < 2; turn++) {
      const [response] = await once(get(nginx.url + path, { headers }), 'response');
      const body = await text(response);
      answers.add(response.statusCode === 200 ? body : String(response.statusCode));
    }
    return answers;
  }

  beforeAll(async () => {
    const longClass = 'A-class-of-28-characters-abc';
    const layout = {
      nodes: await startNodes(named('n', 8)),
      shardSize: 2,
      pools: {
        big: { tenants: ['acme'], nodes: await startNodes(named('big', 2)) },
        reports: {
          shardSize: 2,
          trafficClasses: ['reports', longClass],
          nodes: await startNodes(named('r', 4)),
        },
        others: { nodes: await startNodes(['other']) },
      },
    };
    router = new ShardRouter({ ...layout, seed });
    vi.stubEnv('BULKHEAD_SEED', seed);
    configuration = await command(
      'routes',
      file(layout),
      '--nginx',
      '--tenants',
      file(listed),
      '--default-pool',
      'others',
    );
    nginx = await startNginx((port: number) =>
      documented
        .replace('shards.conf', file(configuration, 'conf'))
        .replace(
          '8080;',
          () => `127.0.0.1:${port}; location /reports { proxy_pass http://$bulkhead_upstream_reports; }`,
        ),
    );
  });
  afterAll(async () => {
    await nginx?.stop();
    for (const server of servers.values()) server.close();
  });

  it('places listed and pinned tenants as the router does, whatever their names', async () => {
    for (const tenant of [...awkward, ...named('t', 50), 'acme'])
      expect([tenant, await reached(tenant)]).toEqual([tenant, new Set(router.shardFor(tenant))]);
  });

  it('places a traffic class as the router does', async () => {
    for (const tenant of [...named('t', 20), 'acme', '$host'])
      expect(await reached(tenant, '/reports')).toEqual(
        new Set(router.shardFor(tenant, { trafficClass: 'reports' })),
      );
  });

  it('sends all others to the default pool', async () => {
    for (const tenant of [
      undefined,
      'stranger',
      'T1',
      'ACME',
      'TWIN',
      't1 t1',
      '2 t1 t1',
      'www.example.com',
      'a bc',
    ])
      expect([tenant, await reached(tenant)]).toEqual([tenant, new Set(['other'])]);
  });

  it.each(['acme\t', '\tacme', ' \t acme \t '])('reads %j as Node does', async (header) => {
    expect(await reached(header)).toEqual(new Set(['big0', 'big1']));
  });

  it('passes on the tenant that it routed by, when the header comes twice', async () => {
    answer = (id) => (request, response) =>
      response.end(String(id === 'other' || router.serves(id, String(request.headers['x-tenant-id']))));
    const [response] = await once(get(nginx.url, { headers: { 'x-tenant-id': ['acme', 't1'] } }), 'response');
    expect(await text(response)).toBe('true');
  });

  it('keeps a shard up after a request that every node drops', async () => {
    answer = () => (request) => request.socket.destroy();
    expect(await reached('t2')).toEqual(new Set(['502']));
    answer = undefined;
    expect(await reached('t2')).toEqual(new Set(router.shardFor('t2')));
  });

  it('lets the client see that a response was cut short', async () => {
    answer = () => (_request, response) => response.write('12345', () => response.destroy());
    const body = fetch(nginx.url, { headers: { 'x-tenant-id': 't3' } }).then((response) => response.text());
    await expect(body).rejects.toThrow(/terminated|fetch failed/);
  });

  it.each([0, 1])(
    'retries a 421 from member %d inside the shard, with the method and the body',
    async (member) => {
      const shard = router.shardFor('t4');
      answer = (id) => (request, response) => {
        response.statusCode = id === shard[member] ? 421 : 201;
        void text(request).then((body) =>
          response.end(`${id} ${request.method} ${request.url} ${body.length}`),
        );
      };
      const answers = await Promise.all(
        named('', 20).map(async () => {
          const response = await fetch(`${nginx.url}/a?b`, {
            method: 'POST',
            headers: { 'x-tenant-id': 't4' },
            body: 'x'.repeat(100_000),
          });
          return `${response.status} ${await response.text()}`;
        }),
      );
      expect(answers).toEqual(Array(20).fill(`201 ${shard[1 - member]} POST /a?b 100000`));
    },
  );

  it('passes on a 421 from the whole shard', async () => {
    answer = () => (_request, response) => response.writeHead(421).end();
    expect(await reached('t4')).toEqual(new Set(['421']));
  });

  it('leaves the seed out', () => {
    expect(configuration).not.toContain(seed);
  });

  it('fails over inside the shard, and never beyond it', async () => {
    const [first, second] = router.shardFor('t1');
    await once(servers.get(first!)!.close(), 'close');
    expect(await reached('t1')).toEqual(new Set([second]));
    await once(servers.get(second!)!.close(), 'close');
    expect(await reached('t1')).toEqual(new Set(['502']));
  });
});
