import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { Test } from '@nestjs/testing';
import { generateText, stepCountIs } from 'ai';
import axios from 'axios';
import fc from 'fast-check';
import got from 'got';
import {
  budgetAiSteps,
  capAiTools,
  capMcpTool,
  CapToolOutput,
  ContextBulkhead,
  ContextBulkheadModule,
  FileArtifactStore,
} from 'nestjs-bulkhead/context';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { giving, modelThat } from './ai-sdk/support.js';
import { BIG_LOG, setUp } from './fixtures.js';

const SECRET = 'sk-0123456789abcdef';
const headers = { Authorization: `Bearer ${SECRET}`, 'X-Api-Key': SECRET, apikey: SECRET };
const server = createServer((request, response) => {
  if (request.url === '/drop') return void request.socket.destroy();
  response.writeHead(request.url === '/fail' ? 500 : 200, { 'set-cookie': `id=${SECRET}` }).end('the body');
});
const url = (path = '') => `http://127.0.0.1:${(server.address() as AddressInfo).port}/${path}`;
beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

const caught = (call: Promise<unknown>): Promise<any> => call.catch((error) => error);
const viaAxios = (path = '', more = {}) => axios.get(url(path), { headers, proxy: false, ...more });
const viaGot = (path = '') => got(url(path), { headers, retry: { limit: 0 } });

const VALUES: Record<string, () => Promise<any>> = {
  'an axios error': () => caught(viaAxios('fail')),
  'a nested axios error': async () => ({ error: await caught(viaAxios('drop')) }),
  'the JSON of an axios error': async () =>
    (await caught(viaAxios('fail', { auth: { username: 'ann', password: SECRET } }))).toJSON(),
  'an axios response': () => viaAxios('', { params: { key: SECRET }, httpAgent: new Agent() }),
  "axios's headers": async () => ({ headers: (await viaAxios()).config.headers }),
  'a got error': () => caught(viaGot('fail')),
  'a got response': async () => ({ response: await viaGot() }),
  'raw headers': async () => ({ rawHeaders: (await viaGot()).rawHeaders }),
  'a fetch error': () => caught(fetch(url('drop'), { headers })),
  "fetch's request and response": async () => {
    const request = new Request(url(), { headers });
    const value = { request, response: await fetch(request), headers: [...request.headers], self: {} };
    return Object.assign(value, { self: value });
  },
  causes: async () =>
    new AggregateError([await caught(viaGot('drop'))], 'All failed', { cause: await viaAxios() }),
  'a quoted error': async () => new Error(JSON.stringify({ headers: { Authorization: SECRET } })),
  'a failed command': async () => new Error(`Command failed: curl -H 'Authorization: Bearer ${SECRET}'`),
};

const ask = async (request: object) => {
  const model = modelThat((step) => (step === 0 ? [['call']] : 'done'));
  await generateText({ model, prompt: 'Go.', stopWhen: stepCountIs(2), ...request });
  return model.doGenerateCalls[1]!.prompt;
};
const thrownText = (error: unknown) => (error instanceof Error ? error.message : error);

/** Each gives what a model would be sent. */
const PATHS: Record<string, (context: ContextBulkhead, value: any) => Promise<unknown>> = {
  capToolOutput: (context, value) => context.capToolOutput(value),
  'capToolOutput, over the cap': (context, value) => context.capToolOutput({ value, log: BIG_LOG }),
  'capTool, thrown': (context, value) =>
    context
      .capTool(() => Promise.reject(value))()
      .catch(thrownText),
  'run, thrown': (context, value) => context.agent('a').run(() => Promise.reject(value)),
  'run, returned': (context, value) => context.agent('a').run(async () => value),
  'run, as the finding': (context, value) =>
    context.agent('a').run(async () => ({ status: 'ok', keyFinding: value })),
  capAiTools: (context, value) => ask({ tools: capAiTools(context, { call: giving(() => value) }) }),
  'capAiTools, thrown': (context, value) =>
    ask({ tools: capAiTools(context, { call: giving(() => Promise.reject(value)) }) }),
  // Without generateText, which fails by itself on a result that cannot be cloned.
  budgetAiSteps: (context, value) => {
    const content = [{ type: 'tool-result', toolCallId: '1', output: { type: 'json', value } }];
    return budgetAiSteps(context.agent('a'))({ stepNumber: 0, messages: [{ role: 'tool', content }] });
  },
  capMcpTool: (context, value) =>
    capMcpTool(context, () => ({ content: [], structuredContent: { value } }))(),
  'capMcpTool, over the cap': (context, value) =>
    capMcpTool(context, () => ({ content: [], structuredContent: { value, log: BIG_LOG } }))(),
};

describe.each(Object.keys(VALUES))('the credentials in %s', (name) => {
  it.each(Object.keys(PATHS))('reach neither the model nor an artifact through %s', async (path) => {
    const { context, directory, files } = setUp({ countTokens: (text) => text.length >> 2 });
    const sent = JSON.stringify(await PATHS[path]!(context, await VALUES[name]!()));
    const saved = files().map((file) => readFileSync(join(directory, file), 'utf8'));
    expect([sent, ...saved].filter((text) => text.includes(SECRET)).length).toBe(0);
  });
});

describe('a value for a model', () => {
  const textOf = async (value: unknown) =>
    (await new ContextBulkhead({ countTokens: () => 1 }).capToolOutput(value)).text;

  it("keeps a response's status, body and other headers", async () => {
    expect(JSON.parse(await textOf(await viaAxios()))).toMatchObject({
      status: 200,
      data: 'the body',
      headers: { 'set-cookie': '[masked]', date: expect.stringContaining('GMT') },
    });
  });

  it("keeps the status and body of a response that is Node's own stream", async () => {
    expect(JSON.parse(await textOf([await viaGot()]))).toMatchObject([{ statusCode: 200, body: 'the body' }]);
  });

  it("keeps an error's code, stack and causes in the artifact of a failed report", async () => {
    const error = new Error('No invoice', { cause: await caught(viaAxios('fail')) });
    const report = await setUp()
      .context.agent('a')
      .run(() => Promise.reject(error));
    expect(readFileSync(report.artifactPath!, 'utf8')).toMatch(
      /Error: No invoice\n +at .*credentials.test.*AxiosError: .*500.*ERR_BAD_RESPONSE/s,
    );
  });

  it('obeys toJSON beside a cycle, and shows nothing of a value whose toJSON throws', async () => {
    const user = { password: SECRET, toJSON: () => ({ name: 'ann', team }) };
    const broken = { password: SECRET, toJSON: () => JSON.parse('') };
    const team = { user, broken, [Symbol('hidden')]: SECRET };
    expect(await textOf(team)).toBe('{"user":{"name":"ann","team":"[Circular]"},"broken":"[Object]"}');
    expect(await textOf(axios.create({ headers }))).toBe('[function]');
  });

  it('writes each of many objects that refer to each other once', async () => {
    const all = Array.from({ length: 30 }, (_, id) => ({ id, others: [] as object[] }));
    for (const one of all) one.others = [...all];
    expect((await textOf(all)).match(/"id"/g)).toHaveLength(30);
  });

  it('is otherwise what JSON.stringify gives', async () => {
    const shared = { key: 'k', token: 't', headers: { 'x-ratelimit-remaining-tokens': '5' } };
    await fc.assert(
      fc.asyncProperty(fc.anything({ withDate: true, withBoxedValues: true }), async (value) => {
        expect(await textOf([value, shared, shared])).toBe(JSON.stringify([value, shared, shared]));
      }),
      { seed: 3 },
    );
  });

  it('is returned by @CapToolOutput as a copy without its credentials', async () => {
    class Tools {
      @CapToolOutput()
      async call() {
        return viaAxios();
      }
    }
    const artifacts = new FileArtifactStore({ directory: setUp().directory });
    const imports = [ContextBulkheadModule.forRoot({ artifacts })];
    const app = await Test.createTestingModule({ imports, providers: [Tools] }).compile();
    onTestFinished(() => app.close());
    const result = await app.get(Tools).call();
    expect(result.data).toBe('the body');
    expect(JSON.stringify(result)).not.toContain(SECRET);
  });
});
