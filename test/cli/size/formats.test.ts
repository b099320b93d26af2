import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { readTime } from '../../../lib/cli/size/timestamps.js';
import { utf16, XLSX } from '../support.js';
import { csv, save, size, sizeLog, START, steady } from './support.js';

const calls = [
  ...steady({ seconds: 10, rate: 40, ms: (n) => (n % 4 ? 250 : 1250), path: (n) => `/orders/${n}` }),
  ...steady({ seconds: 10, rate: 10, ms: 100, method: 'POST' }),
].sort((a, b) => a.at - b.at);
const expected = [
  { endpoint: 'GET /orders/:id', calls: 400, callsPerSecond: 40, holdMs: 500, maxConcurrentCalls: 30 },
  { endpoint: 'POST /orders', calls: 100, callsPerSecond: 10, holdMs: 100, maxConcurrentCalls: 5 },
];

const clean = csv(calls);
const seconds = (c) => (c.ms / 1000).toFixed(3);
const clock = (c) => c.iso.slice(11, 19);
const lines = (toLine, header?) => [...(header ? [header] : []), ...calls.map(toLine)];
const json = (toRecord) => lines((c) => JSON.stringify(toRecord(c)));
const combined = (c) =>
  `10.0.0.1 - - [14/Mar/2026:${clock(c)} +0000] "${c.method} ${c.path}?a=1 HTTP/1.1" ${c.status} 512 "-" "Agent 1.000 (x, y)"`;
const pino = (c) => ({
  level: 30,
  time: c.at,
  req: { method: c.method, url: `${c.path}?page=2`, query: { duration: 5 }, headers: { date: 'x' } },
  res: { statusCode: c.status },
  responseTime: c.ms,
  msg: 'request completed',
});

const fastify = calls
  .flatMap((c, n) => {
    // Two processes, whose requests overlap and have the same ids.
    const common = { pid: n % 2, hostname: 'api', reqId: `req-${n >> 1}` };
    const end = c.at + c.ms;
    return [
      { ...common, time: c.at, req: { method: c.method, url: c.path, hostname: 'shop' } },
      ...[1, 2, 3].map(() => ({ ...common, time: c.at, duration: 3, msg: 'query' })),
      { ...common, time: end, res: { statusCode: 200 }, responseTime: c.ms },
    ];
  })
  .sort((a, b) => a.time - b.time)
  .map((record) => JSON.stringify(record));
const millis = (c) => c.ms.toFixed(3);

describe('one traffic, however it is logged', () => {
  it.each<[string, string | Buffer | string[], string?]>([
    ['CSV', clean],
    ['gzip', gzipSync(clean.join('\n'))],
    ['lines out of order', [clean[0], ...clean.slice(1).reverse()]],
    ['a byte-order mark and CRLF', `\uFEFF${clean.join('\r\n')}`],
    ['CSV in UTF-16', utf16(clean.join('\n'))],
    ['JSON in gzipped big-endian UTF-16', gzipSync(utf16(json(pino).join('\n')).swap16())],
    ['Fastify', fastify],
    ['Fastify, newest first', [...fastify].reverse()],
    ['Fastify inside Docker', fastify.map((log) => JSON.stringify({ log }))],
    ...[
      (c) => `- ${millis(c)} ms`,
      (c) => `${millis(c)}ms 512`,
      (c) => `"${millis(c)} ms" "-"`,
      (c) => `(${millis(c)} MS)`,
      (c) => `rt=${millis(c)}ms`,
      (c) => `request_time=${millis(c)} ms urt=0.001`,
      (c) => `duration_ms=${millis(c)}`,
      (c) => `took: ${c.ms} milliseconds`,
      (c) => `1.000 ${c.ms * 1000}µs`,
      (c) => `${c.ms * 1000}.000 us`,
      (c) => `${c.ms * 1e6} ns`,
      (c) => (c.ms > 999 ? `${seconds(c)} s` : `${millis(c)} ms`),
    ].map((end): [string, string[]] => [
      `a line that ends in ${end(calls[0])}`,
      lines((c) => `${combined(c)} ${end(c)}`),
    ]),
    [
      'a unit in the values, and another in the flag',
      lines((c) => `${combined(c)} ${millis(c)} ms`),
      '--latency-unit s',
    ],
    ['a unit in the name, and another in the flag', clean, '--latency-unit s'],
    ['a unit in the user agent', lines((c) => `${combined(c).replace('Agent', 'rt=9 9 ms')} ${seconds(c)}`)],
    [
      "Nest's logger",
      lines(
        (c) =>
          `[Nest] 7  - 03/14/2026, ${clock(c)} AM     LOG [HTTP] ${c.method} ${c.path} 200 ${c.ms}ms +3ms`,
      ),
    ],
    [
      'a message named as the path',
      json((c) => ({ time: c.at, message: `${c.method} ${c.path} 200`, duration_ms: c.ms })),
      '--path-column message',
    ],
    ['CR alone', json(pino).join('\r')],
    [
      'a title, blank rows and a repeated header',
      ['sep=,', 'Requests, March', '', ...clean, ',,,,', clean[0]],
    ],
    ['tabs', clean.map((line) => line.replaceAll(',', '\t'))],
    ['quotes and spaces', clean.map((line) => `"${line.replaceAll(',', '", "')}"`)],
    [
      'units in the values',
      lines(
        (c) => `${c.at},${c.method} ${c.path},${c.ms > 999 ? '1.25 s' : `${c.ms}ms`}`,
        'ts,request,latency',
      ),
    ],
    [
      'microseconds',
      lines((c) => `${c.at * 1000},${c.method},${c.path},${c.ms * 1000}`, 'time,verb,uri,elapsedMicros'),
    ],
    [
      'a German spreadsheet',
      lines(
        (c) => `14.03.2026;${clock(c)};${c.method};${c.path};${seconds(c).replace('.', ',')}`,
        'Date;Time;Method;URL;Duration (s)',
      ),
    ],
    [
      'an American spreadsheet',
      lines(
        (c) => `3/14/26 ${clock(c)} AM,${c.method},${c.path},"${c.ms.toLocaleString('en-US')}.0"`,
        'Time,Method,Path,Response Time [ms]',
      ),
    ],
    [
      'columns named by the user',
      lines((c) => `${c.iso},${c.method},${c.path},${c.ms}`, 'wann,wie,wo,dauer'),
      '--time-column wann --method-column wie --path-column WO --latency-column dauer --latency-unit ms',
    ],
    ['nginx with rt=', lines((c) => `${combined(c)} uct="0.001" rt=${seconds(c)}`)],
    ['nginx with a last field', lines((c) => `${combined(c)} "-" ${seconds(c)}`)],
    [
      'ingress-nginx',
      lines((c) => `${combined(c)} 431 ${seconds(c)} [shop-80] [] 10.1.0.4:80 512 0.001 200 ab12`),
    ],
    ['Apache with %D', lines((c) => `${combined(c)} ${c.ms * 1000}`), '--latency-unit us'],
    [
      'nginx as JSON',
      json((c) => ({
        msec: `${c.at / 1000}`,
        request: `${c.method} ${c.path} HTTP/2.0`,
        request_time: seconds(c),
      })),
    ],
    [
      'Envoy',
      lines(
        (c) =>
          `[${c.iso}] "${c.method} ${c.path} HTTP/2" 200 - 154 0 ${c.ms} 7 "10.0.0.1" "curl" "id" "shop" "10.0.2.1:80"`,
      ),
    ],
    [
      'Istio',
      lines(
        (c) =>
          `[${c.iso}] "${c.method} ${c.path} HTTP/1.1" 200 - via_upstream - "-" 0 135 ${c.ms} 7 "-" "curl"`,
      ),
    ],
    [
      'Envoy as JSON',
      json((c) => ({
        start_time: c.iso,
        method: c.method,
        path: c.path,
        duration: c.ms,
        response_flags: '-',
      })),
    ],
    [
      'an AWS load balancer',
      lines(
        (c) =>
          `https ${c.iso} app/shop/50dc 10.0.0.1:2817 10.0.0.2:80 0.001 ${seconds(c)} 0.000 200 200 34 366 "${c.method} https://shop.example:443${c.path}?a=b HTTP/1.1" "curl/8" - -`,
      ),
    ],
    [
      'pino-http among other output',
      [
        ...Array(60).fill('[Nest] 7  - 03/14/2026, 9:59:00 AM  LOG Mapped {/orders, GET} route'),
        '{"level":30,"time":1,"msg":"up, at last","duration":3}',
        ...json(pino),
      ],
    ],
    ['JSON after a torn line', ['{"time":"10:00:00.1","duration":NaN,"a":"b.status"}', ...json(pino)]],
    ['JSON with stray commas and spaces', json(pino).map((line) => `${line.replace('"/', '" /')},`)],
    ['pino-http behind a prefix', json(pino).map((line) => `api-1  | ${line}`)],
    ['pino-http inside Docker', json((c) => ({ log: `${JSON.stringify(pino(c))}\n`, time: c.iso }))],
    [
      'CloudWatch Logs Insights',
      lines(
        (c) => `${c.iso.replace('T', ' ').slice(0, -1)},"${JSON.stringify(pino(c)).replaceAll('"', '""')}"`,
        '@timestamp,@message',
      ),
    ],
    [
      'Datadog',
      lines(
        (c) => `${c.iso},web,${c.method},${c.path},${c.ms * 1e6}`,
        'Date,Service,@http.method,@http.url_details.path,@duration',
      ),
    ],
    [
      'Google Cloud',
      json((c) => ({
        timestamp: c.iso,
        httpRequest: {
          requestMethod: c.method,
          requestUrl: `https://a.example${c.path}`,
          latency: `${seconds(c)}s`,
        },
      })),
    ],
    [
      'Caddy',
      json((c) => ({
        ts: c.at / 1000,
        request: { remote_ip: '10.0.0.1', method: c.method, uri: c.path },
        duration: c.ms / 1000,
      })),
    ],
    [
      'Traefik',
      json((c) => ({
        StartUTC: c.iso,
        RequestMethod: c.method,
        RequestPath: c.path,
        DownstreamStatus: 200,
        Duration: c.ms * 1e6,
      })),
    ],
    [
      'Elastic',
      json((c) => ({
        '@timestamp': c.iso,
        http: { request: { method: c.method } },
        url: { path: c.path },
        event: { duration: c.ms * 1e6 },
      })),
    ],
    [
      'API Gateway',
      json((c) => ({
        requestTime: `14/Mar/2026:${clock(c)} +0000`,
        httpMethod: c.method,
        resourcePath: c.path.replace(/\d+/, '{orderId}'),
        responseLatency: `${c.ms}`,
      })),
    ],
  ])('%s', async (_, log, args) => {
    const { advice, from } = await sizeLog(log, ...(args?.split(' ') ?? []));
    expect(advice).toMatchObject(expected);
    expect(from).toBe('2026-03-14T10:00:00.000Z');
  });

  it('in two files of different formats', async () => {
    const printed = await size(save(clean.slice(0, 201)), save(json(pino).slice(200)), '--json');
    expect(JSON.parse(printed).advice).toMatchObject(expected);
  });
});

describe('timestamps', () => {
  it.each([
    '2026-03-14T11:30:00+01:30',
    '2026-03-14 05:00:00.000 -0500',
    '2026-03-14 10:00:00,000',
    '2026/3/14 10:00',
    '2026-03-14 10:00:00 UTC',
    'Sat, 14 Mar 2026 10:00:00 GMT',
    'Mar 14, 2026 @ 10:00:00.000',
    'March 14, 2026 10:00 AM',
    '14-Mar-26 10:00:00',
    'Saturday, March 14, 2026 at 3:30:00\u202fPM GMT+05:30',
    '2026-03-14 11:00:00+01',
    '46095.4166666667',
    START / 1000,
    `${START}000000`,
  ])('reads %s', (value) => {
    expect(readTime(value)).toBe(START);
  });

  it.each(['2026-02-30 10:00:00', '2026-03-14', '2026-03-14 25:00', '10:00:00', 12.5, true])(
    'refuses %s',
    (value) => {
      expect(readTime(value)).toBeNaN();
    },
  );

  it('counts by the minute where a spreadsheet has dropped the seconds', async () => {
    const log = csv(
      steady({ seconds: 180, rate: 10, ms: 2000 }).map((c) => ({ ...c, iso: c.iso.slice(0, 16) })),
    );
    const { advice, notes } = await sizeLog(log, '--window', '10s');
    expect(advice[0].callsPerSecond).toBe(10);
    expect(notes.join()).toContain('steps of 60 s');
  });
});

describe('what could be read in two ways', () => {
  it('says how it read the log', async () => {
    expect((await sizeLog(json(pino))).notes).toEqual([
      "Time is 'time'. Latency is 'responseTime', in ms as a Node logger writes it. Path is 'req.url'.",
    ]);
  });

  it('asks for a unit', async () => {
    const log = [clean[0].replace('_ms', ''), ...clean.slice(1)];
    await expect(sizeLog(log)).rejects.toThrow(/'duration' does not give its unit.*--latency-unit/);
    expect((await sizeLog(log, '--latency-unit', 'ms')).advice).toMatchObject(expected);
  });

  it('asks for a unit where three decimals would mean that most requests take many seconds', async () => {
    const log = lines((c) => `${combined(c)} ${millis(c)}`);
    await expect(sizeLog(log)).rejects.toThrow(/does not give its unit.*--latency-unit/);
    expect((await sizeLog(log, '--latency-unit', 'ms')).advice).toMatchObject(expected);
  });

  it('asks for the order of day and month', async () => {
    const log = clean.map((line) => line.replace('2026-03-14T', '01/02/2026 '));
    await expect(sizeLog(log)).rejects.toThrow(/Line 2: .*'01\/02\/2026'.*--date-order/);
    expect((await sizeLog(log, '--date-order', 'dmy')).from).toMatch(/^2026-02-01/);
    expect((await sizeLog(log, '--date-order', 'mdy')).from).toMatch(/^2026-01-02/);
  });

  it.each([
    [',', '"1,250"', 'point'],
    [';', '1.250', 'comma'],
  ])('asks for the decimal mark where %s separates %s', async (delimiter, written, mark) => {
    const log = clean.map((line) => line.replaceAll(',', delimiter).replace(/1250$/, written));
    await expect(sizeLog(log)).rejects.toThrow(/Line 2: .*two ways.*--decimal/);
    expect((await sizeLog(log, '--decimal', mark)).advice).toMatchObject(expected);
  });

  it('says that it takes GET where there is no method', async () => {
    const { endpoints, notes } = await sizeLog(
      lines((c) => `${c.iso},/orders,${c.ms}`, 'time,path,latency_ms'),
    );
    expect(Object.keys(endpoints)).toEqual(['GET /orders']);
    expect(notes[0]).toContain('taken as GET');
  });

  it('sizes a log with no paths as one compartment', async () => {
    const printed = await size(save(lines((c) => `${c.iso},${c.ms}`, 'time,latency_ms')));
    expect(printed).toMatch(/No column has paths[^]*\n\{ maxConcurrentCalls: 32 \}$/);
  });
});

describe('a damaged log', () => {
  it('is sized in spite of a few bad lines, and the first is named', async () => {
    const { advice, notes } = await sizeLog([
      ...clean,
      'soon,GET,/a,200,5',
      `${calls[0].iso},GET,/a,b,200,5`,
      `${calls[0].iso},GET,/a,502,-1`,
    ]);
    expect(advice).toMatchObject(expected);
    expect(notes[1]).toContain('Passed over 1 line with no finished request');
    expect(notes[2]).toContain("2 lines could not be read. The first is line 502: 'soon' is not a date");
  });

  it.each<[string, string | Buffer | string[], RegExp]>([
    ['nothing', ' \n', /It is empty/],
    ['a header alone', [clean[0]], /It has no requests/],
    ['prose', 'hello\nworld\n', /It must be CSV with a header/],
    ['one instant', [clean[0], clean[1], clean[1]], /same time/],
    [
      'many bad lines',
      clean.map((line, at) => (at % 5 === 1 ? `${line}x` : line)),
      /100 lines could not be read.* line 2: '1250x'/,
    ],
    ['no latency', lines(combined), /how long each request took.*\$request_time/],
    ['a time that a spreadsheet rounded', ['time,duration_ms', '1.77348E+12,5'], /'time' has '1.77348E\+12'/],
    [
      'a latency as a clock',
      ['time,duration', '2026-03-14 10:00,00:00.1'],
      /'duration' has '00:00.1'.* 120ms/,
    ],
    ['no header', clean.slice(1), /has no header/],
    ['unknown columns', ['a,b', '1,2'], /None of the columns 'a', 'b' .*--time-column/],
    ['an open quote', [...clean, '"2026'], /never closed/],
    [
      'many lines of broken JSON',
      calls.map(({ iso, ms }, at) => `{"time":"${iso}","duration_ms":${ms}${at % 5 === 1 ? ',' : ''}}`),
      /100 lines could not be read.* line 2: it is not valid JSON/,
    ],
    ['only broken JSON', ['{"time":"\\x22"}'], /Line 1 could not be read: it is not valid JSON/],
    ['a JSON array', JSON.stringify(calls, null, 2), /not JSON Lines/],
    ['a spreadsheet', XLSX, /spreadsheet.*save it as CSV/],
    ['UTF-16 with no byte order mark', Buffer.from(clean.join('\n'), 'utf16le'), /not UTF-8/],
    ['half a gzip file', gzipSync(clean.join('\n')).subarray(0, 900), /gzip data is damaged or cut short/],
    ['an endless line', 'x'.repeat(2_000_000), /over a million characters/],
  ])('with %s is refused', async (_, log, message) => {
    await expect(sizeLog(log)).rejects.toThrow(message);
  });

  it('offers the nearest column', async () => {
    await expect(sizeLog(clean, '--latency-column', 'duration')).rejects.toThrow(
      "Did you mean 'duration_ms'?",
    );
  });
});
