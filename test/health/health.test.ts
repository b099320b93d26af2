import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { BulkheadHealthIndicator } from 'nestjs-bulkhead/health';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { PLATFORMS, startApp } from '../support/nest.js';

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
    const started = await startApp({
      platform,
      imports: [TerminusModule],
      controllers: [HealthController],
      providers: [BulkheadHealthIndicator],
      options: {
        defaults: { maxConcurrentCalls: 1, maxWaitDuration: '1h', partitions: { maxConcurrentCalls: 1 } },
        compartments: { payment: {}, search: {} },
        endpoints: { '*': {} },
      },
    });
    const registry = started.app.get(BulkheadRegistry);
    const leave = new AbortController();
    for (const name of ['payment', 'payment', 'search', 'search']) {
      registry
        .get(name)
        .acquire({ partition: 'secret-tenant', signal: leave.signal })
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

  it('refuses an unknown critical name', async () => {
    const { app } = await startFull();
    const check = () => app.get(BulkheadHealthIndicator).isHealthy('bulkheads', { critical: ['paymnt'] });
    expect(check).toThrow(
      "isHealthy.critical has 'paymnt', which is not a compartment. Did you mean payment?",
    );
  });
});
