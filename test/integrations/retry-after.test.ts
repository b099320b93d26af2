import { once } from 'node:events';
import { createServer } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import axios from 'axios';
import got from 'got';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

let reply = { status: 200, retryAfter: '' };
let requests = 0;
let url = '';
const server = createServer((request, response) => {
  requests++;
  request.resume();
  response.writeHead(reply.status, { 'content-type': 'application/json', 'retry-after': reply.retryAfter });
  response.end('{"error":{"message":"slow down"}}');
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url = `http://127.0.0.1:${server.address().port}`;
});
afterAll(() => server.close().closeAllConnections());

const sdk = () => ({ baseURL: url, apiKey: 'test', maxRetries: 0 });
const prompt = { model: 'model', max_tokens: 1, messages: [] };
const clients = {
  fetch: () => fetch(url),
  axios: () => axios.get(url, { proxy: false }),
  'axios, not throwing': () => axios.get(url, { proxy: false, validateStatus: null }),
  got: () => got(url, { retry: { limit: 0 } }),
  'got, not throwing': () => got(url, { retry: { limit: 0 }, throwHttpErrors: false }),
  OpenAI: () => new OpenAI(sdk()).chat.completions.create(prompt),
  Anthropic: () => new Anthropic(sdk()).messages.create(prompt),
};

describe.each(Object.entries(clients))('%s', (_name, send) => {
  async function callTwice(status, retryAfter) {
    const compartment = new BulkheadRegistry().create('provider', { obeyRetryAfter: true });
    reply = { status, retryAfter };
    requests = 0;
    await compartment.execute(send).catch(() => {});
    return compartment.execute(send).catch((error) => error);
  }

  test.each([
    [429, 'seconds', () => '30', 30_000],
    [503, 'a date', () => new Date(Date.now() + 40_000).toUTCString(), 40_000],
    [429, 'a huge number', () => '999999999999', 60_000],
  ])('a %i with %s pauses the next call', async (status, _form, retryAfter, ms) => {
    const refusal = await callTwice(status, retryAfter());
    expect([refusal.reason, requests]).toEqual(['paused', 1]);
    expect(refusal.retryAfterMs).toBeLessThanOrEqual(ms);
    expect(refusal.retryAfterMs).toBeGreaterThan(ms - 9000);
  });

  test.each([
    [429, 'tomorrow'],
    [200, '30'],
  ])('a %i with %j does not', async (status, retryAfter) => {
    await callTwice(status, retryAfter);
    expect(requests).toBe(2);
  });
});
