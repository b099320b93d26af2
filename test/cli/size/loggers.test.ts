import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import Fastify from 'fastify';
import morgan from 'morgan';
import { pinoHttp } from 'pino-http';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import winston from 'winston';
import { available, startNginx } from '../../support/servers/index.mjs';
import { file } from '../support.js';
import { sizeLog } from './support.js';

const CALLS = 12;
const HOLD_MS = 40;
const COMBINED =
  ':remote-addr - :remote-user [:date[clf]] ":method :url HTTP/:http-version" :status :res[content-length] ":referrer" ":user-agent"';

const logs: Record<string, string> = {};
const logTo = (name: string) =>
  new Writable({
    write(line, _encoding, done) {
      logs[name] = (logs[name] ?? '') + String(line);
      done();
    },
  });

function throughWinston(name: string, ...formats: winston.Logform.Format[]) {
  const logger = winston.createLogger({
    format: winston.format.combine(winston.format.timestamp(), ...formats),
    transports: [new winston.transports.Stream({ stream: logTo(name) })],
  });
  return { stream: { write: (line: string) => void logger.info(line.trim()) } };
}

const loggers = [
  morgan(`${COMBINED} - :response-time ms`, { stream: logTo('morgan, combined') }),
  morgan(`${COMBINED} :response-time`, { stream: logTo('morgan with no unit') }),
  morgan(':date[iso] :method :url :status :response-time[0]ms', { stream: logTo('morgan, ISO date') }),
  morgan('[:date[web]] :method :url :status :total-time ms', { stream: logTo('morgan, web date') }),
  morgan('tiny', { stream: logTo('morgan with no date') }),
  morgan('short', throughWinston('winston as JSON', winston.format.json())),
  morgan(
    'dev',
    throughWinston(
      'winston in colour',
      winston.format.colorize(),
      winston.format.printf((line) => `${String(line.timestamp)} ${line.level}: ${String(line.message)}`),
    ),
  ),
  pinoHttp(logTo('pino-http')),
];

const fastify = Fastify({ logger: { stream: logTo('Fastify') } }).get('/orders/:id', () =>
  sleep(HOLD_MS, 'ok'),
);
const server = createServer((request, response) => {
  for (const logger of loggers) logger(request, response, () => {});
  fastify.routing(request, response);
});
const port = () => (server.address() as AddressInfo).port;
let longestMs = 0;

/** Lasts over a second, as some logs have no finer time. */
async function send(url: string) {
  for (let call = 0; call < CALLS; call++) {
    const start = performance.now();
    await (await fetch(`${url}/orders/${call}?page=2`)).text();
    await sleep(60);
    longestMs = Math.max(longestMs, performance.now() - start);
  }
}

const adviceFor = async (log: string) => (await sizeLog(log)).advice;
const traffic = [
  {
    endpoint: 'GET /orders/:id',
    calls: CALLS,
    holdMs: expect.toSatisfy((ms) => ms > HOLD_MS - 5 && ms < longestMs),
  },
];

beforeAll(async () => {
  await fastify.ready();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await send(`http://127.0.0.1:${port()}`);
});
afterAll(() => void server.close());

describe('a log that the real logger wrote', () => {
  it.each([
    'morgan, combined',
    'morgan, ISO date',
    'morgan, web date',
    'winston as JSON',
    'winston in colour',
    'pino-http',
    'Fastify',
  ])('%s', async (name) => {
    expect(await adviceFor(logs[name]!)).toMatchObject(traffic);
  });

  it.each([
    ['morgan with no unit', '--latency-unit'],
    ['morgan with no date', ':date[iso]'],
  ])('%s is refused, with the fix', async (name, fix) => {
    await expect(sizeLog(logs[name]!)).rejects.toThrow(fix);
  });

  it.each([
    '::ffff:192.0.2.1 - - [14/Mar/2026:09:00:0# +0000] "GET /orders HTTP/1.1" 200 2 "-" "app" 0.812',
    '192.0.2.1 - - [14/Mar/2026:09:00:0# +0000] "GET /orders HTTP/1.1" 200 - "-" "app" 0.812',
    '2026-03-14T09:00:0#.000Z GET /orders 200 0.812',
  ])('morgan with no unit and quick answers is not read as seconds: %s', async (line) => {
    const log = Array.from({ length: 10 }, (_, second) => line.replace('#', String(second)));
    await expect(sizeLog(log)).rejects.toThrow('--latency-unit');
    expect((await sizeLog(log, '--latency-unit', 'ms')).advice[0].holdMs).toBeLessThanOrEqual(1);
  });

  it.each(['1.125\tms', '1.125  ms', '1.125 ms.'])('a written unit wins in %j', async (latency) => {
    const line = (second: number) =>
      `192.0.2.1 - - [14/Mar/2026:09:00:0${second} +0000] "GET /orders HTTP/1.1" 200 2 "-" "app" ${latency}`;
    expect((await sizeLog([0, 1, 2, 3, 4].map(line))).advice[0].holdMs).toBeCloseTo(1.125, 1);
  });

  it.runIf(available('nginx'))('nginx', async () => {
    const combined =
      '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"';
    const formats = [
      `'${combined} "$http_x_forwarded_for" $request_time $upstream_response_time $pipe'`,
      `'${combined} rt=$request_time uct="$upstream_connect_time" urt="$upstream_response_time"'`,
      `escape=json '{"time":"$time_iso8601","request":"$request","status":$status,"request_time":$request_time}'`,
    ].map((format, index) => ({ format, name: `format${index}`, path: file('', 'log') }));
    const nginx = await startNginx(
      (listen: number) => `${formats.map(({ name, format }) => `log_format ${name} ${format};`).join('\n')}
        server {
          listen 127.0.0.1:${listen};
          ${formats.map(({ name, path }) => `access_log ${path} ${name};`).join('\n')}
          location / { proxy_pass http://127.0.0.1:${port()}; }
        }`,
    );
    try {
      await send(nginx.url);
      for (const { path } of formats)
        await vi.waitFor(
          async () => expect(await adviceFor(readFileSync(path, 'utf8'))).toMatchObject(traffic),
          5000,
        );
    } finally {
      await nginx.stop();
    }
  });
});
