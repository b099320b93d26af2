import { Controller, Get, Post } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { ContextBulkhead, ContextBulkheadModule } from 'nestjs-bulkhead/context';
import { BulkheadHealthIndicator } from 'nestjs-bulkhead/health';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { PLATFORMS, startApp } from '../support/nest.js';

const ROUTE = 'POST /internal/refund';

describe.each(PLATFORMS)('BulkheadHealthIndicator on %s', (platform) => {
  async function startFull(options?) {
    @Controller('health')
    class HealthController {
      constructor(
        private readonly health: HealthCheckService,
        private readonly bulkheads: BulkheadHealthIndicator,
      ) {}
      @Get()
      @HealthCheck()
      check() {
        return this.health.check([() => this.bulkheads.isHealthy('bulkheads', options)]);
      }
    }
    @Controller('internal')
    class RefundController {
      @Post('refund')
      refund() {}
    }
    const started = await startApp({
      platform,
      imports: [TerminusModule, ContextBulkheadModule.forRoot({ countTokens: (text) => text.length })],
      controllers: [HealthController, RefundController],
      providers: [BulkheadHealthIndicator],
      options: {
        defaults: { maxConcurrentCalls: 1, maxWaitDuration: '1h', partitions: { maxConcurrentCalls: 1 } },
        compartments: { payment: {}, search: {} },
        endpoints: { '*': {} },
      },
    });
    const registry = started.app.get(BulkheadRegistry);
    const context = started.app.get(ContextBulkhead);
    await context.capToolOutput('', { tool: 'refund_tool' });
    context.agent('refund_agent');
    const leave = new AbortController();
    for (const [index, name] of ['payment', 'payment', 'search', 'search', ROUTE, ROUTE].entries()) {
      registry
        .get(name)
        .acquire({ partition: `secret-tenant-${index}`, signal: leave.signal })
        .catch(() => {});
    }
    return { ...started, leave };
  }

  it('answers 200 while every compartment is full, and names no tenant', async () => {
    const { send } = await startFull();
    const { status, body } = await send('GET /health');
    expect(status).toBe(200);
    const full = { state: 'saturated', limit: 1, active: 1, available: 0, queued: 1 };
    expect(body.info.bulkheads).toMatchObject({
      status: 'up',
      saturated: ['payment', 'search'],
      compartments: { payment: full, search: full },
    });
    expect(JSON.stringify(body)).not.toContain('secret-tenant');
  });

  it.each([
    [{}, 200],
    [{ critical: [ROUTE], saturatedFor: 0 }, 503],
  ])("only counts tools, agents and the routes that '*' found, with %j", async (options, status) => {
    const answer = await (await startFull(options)).send('GET /health');
    expect(answer.status).toBe(status);
    expect(JSON.stringify(answer.body)).not.toContain('refund');
    expect(answer.body.details.bulkheads).toMatchObject({
      otherRoutes: { total: 1, saturated: 1 },
      context: { totals: { toolCalls: 1 }, counts: { tools: 1, agents: 1, strainedAgents: 0 } },
    });
  });

  it('names them with details', async () => {
    const { body } = await (await startFull({ details: true })).send('GET /health');
    expect(body.info.bulkheads).toMatchObject({
      saturated: ['payment', 'search', ROUTE],
      compartments: { [ROUTE]: { active: 1 } },
      context: { tools: { refund_tool: { calls: 1 } }, agents: { refund_agent: { started: 1 } } },
    });
  });

  it('is down once a critical compartment has been saturated for 30 s, and comes back unaided', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const { send, leave } = await startFull({ critical: ['payment'] });
    vi.advanceTimersByTime(29_999);
    expect((await send('GET /health')).status).toBe(200);
    vi.advanceTimersByTime(1);
    expect(await send('GET /health')).toMatchObject({
      status: 503,
      body: { error: { bulkheads: { status: 'down' } } },
    });
    leave.abort();
    expect((await send('GET /health')).status).toBe(200);
  });

  it('stays up while one tenant waits at its own limit and slots are free', async () => {
    const { app } = await startFull();
    const api = app
      .get(BulkheadRegistry)
      .create('api', { maxConcurrentCalls: 100, partitions: { maxConcurrentCalls: 2 } });
    for (let call = 0; call < 3; call++) api.acquire({ partition: 'noisy' }).catch(() => {});
    const health = app
      .get(BulkheadHealthIndicator)
      .isHealthy('bulkheads', { critical: ['api'], saturatedFor: 0 });
    expect(health.bulkheads).toMatchObject({ status: 'up', compartments: { api: { active: 2, queued: 1 } } });
  });

  it('refuses an unknown critical name', async () => {
    const { app } = await startFull();
    const check = () => app.get(BulkheadHealthIndicator).isHealthy('bulkheads', { critical: ['paymnt'] });
    expect(check).toThrow(
      "isHealthy.critical has 'paymnt', which is not a compartment. Did you mean payment?",
    );
  });
});

describe('a critical compartment', () => {
  const tenant = { partition: 'secret-tenant' };
  const breaker = { minimumNumberOfCalls: 1 };
  const tooMany = () => new Response(null, { status: 429, headers: { 'retry-after': '30' } });

  it.each([
    ['paused', {}, (registry) => registry.get('parent').pause('1m')],
    [
      'partition-paused',
      { obeyRetryAfter: true, partitions: {} },
      (registry) => registry.get('c').execute(tooMany, tenant),
    ],
    [
      'partition-quota-exhausted',
      { partitions: { quota: { tokens: 1, per: '1m' } } },
      (registry) => registry.get('c').execute(() => {}, tenant),
    ],
    [
      'partition-circuit-open',
      { partitions: { circuitBreaker: breaker } },
      (registry) =>
        registry
          .get('c')
          .execute(() => Promise.reject(new Error('down')), tenant)
          .catch(() => {}),
    ],
    [
      'partition-full',
      {},
      (registry) =>
        registry.fleet.override('c', { maxConcurrentCalls: 0 }, { ...tenant, note: 'secret note' }),
    ],
  ])(
    'stays up, and names no tenant, while calls wait or are refused as %s',
    async (reason, options, arrange) => {
      const registry = new BulkheadRegistry({
        compartments: { parent: {}, c: { parent: 'parent', ...options } },
        shutdownTimeout: 0,
      });
      onTestFinished(() => registry.close());
      await arrange(registry);
      await expect(registry.get('c').acquire(tenant)).rejects.toMatchObject({ reason });
      registry.get('c').configure({ maxWaitDuration: '5m' });
      registry
        .get('c')
        .acquire(tenant)
        .catch(() => {});
      const check = { critical: ['parent', 'c'], saturatedFor: 0, details: true };
      const { health } = new BulkheadHealthIndicator(registry).isHealthy('health', check);
      expect(health).toMatchObject({ status: 'up', saturated: [] });
      expect(JSON.stringify(health)).not.toContain('secret');
    },
  );
});
