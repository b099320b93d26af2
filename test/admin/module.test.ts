import { Module } from '@nestjs/common';
import { BulkheadAdminModule, BulkheadAdminServer } from 'nestjs-bulkhead/admin';
import { ContextBulkhead } from 'nestjs-bulkhead/context';
import { describe, expect, it } from 'vitest';
import { CONTEXT_BULKHEAD } from '../../lib/nest/tokens.js';
import { send, startApp } from '../support/nest.js';
import { freePort } from '../support/ports.mjs';

const token = 'a-token-for-the-tests';
const options = { compartments: { payments: { maxConcurrentCalls: 2 } } };

describe('BulkheadAdminModule', () => {
  it('serves on a port of its own until the application closes, and logs the address', async () => {
    const { app, logs, port } = await startApp({
      options,
      imports: [BulkheadAdminModule.forRoot({ port: 0 })],
    });
    const url = new URL(app.get(BulkheadAdminServer).url!);
    expect(url.hostname).toBe('127.0.0.1');
    expect(logs).toContain(`log: The admin page is at ${url.origin}`);
    expect((await send(Number(url.port), 'GET /status')).body.compartments.payments.limit).toBe(2);
    expect((await send(port, 'GET /status')).status).toBe(404);
    await app.close();
    expect((await send(Number(url.port), 'GET /status')).status).toBe(0);
  });

  it('takes its port and token from configuration, and a resize is logged without the token', async () => {
    const port = await freePort();
    @Module({
      providers: [{ provide: 'env', useValue: { PORT: String(port), TOKEN: `${token}\n` } }],
      exports: ['env'],
    })
    class Config {}
    const admin = BulkheadAdminModule.forRootAsync({
      imports: [Config],
      inject: ['env'],
      useFactory: async (env) => ({ port: env.PORT, token: env.TOKEN }),
    });
    const { logs, status } = await startApp({ options, imports: [admin] });
    const body = { compartment: 'payments', maxConcurrentCalls: 7 };
    await send(port, 'POST /resize', { body, headers: { authorization: `Bearer ${token}` } });
    expect(status('payments').limit).toBe(7);
    expect(logs).toContain("log: Compartment 'payments' was resized to 7.");
    expect(logs.join()).not.toContain(token);
  });

  it('logs an override and its end, but neither the tenant nor the note', async () => {
    const { app, logs } = await startApp({
      options,
      imports: [BulkheadAdminModule.forRoot({ port: 0, token })],
    });
    const port = Number(new URL(app.get(BulkheadAdminServer).url!).port);
    const headers = { authorization: `Bearer ${token}` };
    const tenant = { compartment: 'payments', partition: 'secret-tenant' };
    const body = { ...tenant, options: { maxConcurrentCalls: 1 }, note: 'secret note' };
    await send(port, 'POST /override', { body, headers });
    await send(port, 'POST /clear', { body: tenant, headers });
    expect(logs.filter((line) => line.includes('override'))).toHaveLength(2);
    expect(logs.join()).not.toContain('secret');
  });

  it("shows the application's context bulkhead", async () => {
    const context = new ContextBulkhead({ countTokens: (text) => text.length });
    await context.capToolOutput('four', { tool: 'grep' });
    const providers = [{ provide: CONTEXT_BULKHEAD, useValue: context }];
    const contextModule = { module: class {}, global: true, providers, exports: providers };
    const port = await freePort();
    await startApp({ imports: [contextModule, BulkheadAdminModule.forRoot({ port })] });
    expect((await send(port, 'GET /status')).body.context.tools.grep).toMatchObject({ calls: 1, tokens: 4 });
  });

  it('opens no port when it is not enabled', async () => {
    const port = await freePort();
    const { app } = await startApp({ imports: [BulkheadAdminModule.forRoot({ port, enabled: 'false' })] });
    expect(app.get(BulkheadAdminServer).url).toBeUndefined();
    expect((await send(port, 'GET /')).status).toBe(0);
  });

  it('names the fix when BulkheadModule is missing', async () => {
    await expect(
      startApp({ options: null, imports: [BulkheadAdminModule.forRoot({ port: 0 })] }),
    ).rejects.toThrow('BulkheadAdminModule needs BulkheadModule.forRoot()');
  });
});
