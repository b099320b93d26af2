import { context as otelContext, metrics } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import fc from 'fast-check';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { ContextBulkhead, ContextBulkheadModule } from 'nestjs-bulkhead/context';
import { BulkheadMetrics, BulkheadMetricsModule } from 'nestjs-bulkhead/otel';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';
import { startApp } from '../support/nest.js';
import { startPrometheus } from './support.js';

const fakeClock = () => vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });

afterEach(() => {
  vi.useRealTimers();
  metrics.disable();
  otelContext.disable();
});

async function start(options) {
  const prometheus = await startPrometheus();
  const registry = new BulkheadRegistry({ shutdownTimeout: 0, compartments: { pay: options } });
  const reporter = new BulkheadMetrics(registry, { meterProvider: prometheus.meterProvider });
  return { ...prometheus, registry, reporter, pay: registry.get('pay') };
}

describe('BulkheadMetrics', () => {
  it('reports slots, the queue, outcomes, and wait and hold times, and names no tenant', async () => {
    const { pay, scrape, text } = await start({
      maxConcurrentCalls: 1,
      maxQueuedCalls: 2,
      maxWaitDuration: '1m',
    });
    fakeClock();
    const call = { partition: 'secret-tenant' };
    const leave = new AbortController();
    const first = await pay.acquire(call);
    const second = pay.acquire(call);
    pay.acquire({ ...call, signal: leave.signal }).catch(() => {});
    await expect(pay.acquire(call)).rejects.toMatchObject({ reason: 'full' });
    vi.advanceTimersByTime(2000);
    expect(await scrape()).toMatchObject({
      'bulkhead_limit{compartment="pay"}': 1,
      'bulkhead_active{compartment="pay"}': 1,
      'bulkhead_queued{compartment="pay"}': 2,
      'bulkhead_saturated_seconds{compartment="pay"}': 2,
      'bulkhead_oldest_call_seconds{compartment="pay"}': 2,
      'bulkhead_rejected_total{compartment="pay",reason="full"}': 1,
    });

    leave.abort();
    first.release();
    vi.advanceTimersByTime(250);
    (await second).release();
    expect(await scrape()).toMatchObject({
      'bulkhead_active{compartment="pay"}': 0,
      'bulkhead_queued{compartment="pay"}': 0,
      'bulkhead_admitted_total{compartment="pay"}': 2,
      'bulkhead_cancelled_total{compartment="pay"}': 1,
      'bulkhead_wait_seconds_count{compartment="pay",outcome="admitted"}': 1,
      'bulkhead_wait_seconds_sum{compartment="pay",outcome="admitted"}': 2,
      'bulkhead_wait_seconds_sum{compartment="pay",outcome="cancelled"}': 2,
      'bulkhead_hold_seconds_sum{compartment="pay"}': 2.25,
      'bulkhead_hold_seconds_bucket{compartment="pay",le="1"}': 1,
      'bulkhead_hold_seconds_bucket{compartment="pay",le="2.5"}': 2,
    });
    expect(await text()).not.toContain('secret-tenant');
  });

  it('counts every call once, however calls and scrapes interleave', async () => {
    await fc.assert(
      fc.asyncProperty(fc.array(fc.nat(700), { minLength: 1, maxLength: 4 }), async (bursts) => {
        const { pay, scrape } = await start({});
        let made = 0;
        for (const calls of bursts) {
          for (let call = 0; call < calls; call++, made++) pay.tryAcquire()!.release();
          const series = await scrape();
          expect(series['bulkhead_admitted_total{compartment="pay"}']).toBe(made);
          expect(series['bulkhead_hold_seconds_count{compartment="pay"}'] ?? 0).toBe(made);
        }
      }),
      { seed: 7, numRuns: 10 },
    );
  });

  it.each([{}, { partitions: { maxConcurrentCalls: 1 } }])(
    'times work that never yields, under its own compartment, with %j',
    async (options) => {
      const { registry, pay, scrape } = await start(options);
      const search = registry.create('search', options);
      fakeClock();
      for (let round = 0; round < 200; round++) {
        void pay.execute(() => vi.advanceTimersByTime(500));
        vi.advanceTimersByTime(7000);
        void search.execute(() => vi.advanceTimersByTime(250));
      }
      expect(await scrape()).toMatchObject({
        'bulkhead_hold_seconds_sum{compartment="pay"}': 100,
        'bulkhead_hold_seconds_sum{compartment="search"}': 50,
      });
    },
  );

  it('shares a registry with a second reporter and a listener, each of which may leave', async () => {
    const { registry, pay, reporter, scrape } = await start({ maxConcurrentCalls: 1, maxWaitDuration: '1m' });
    const second = await startPrometheus();
    new BulkheadMetrics(registry, { meterProvider: second.meterProvider });
    const heard: string[] = [];
    const listening = registry.events.subscribe((event) => 'priority' in event && heard.push(event.type));
    const runTwo = () => Promise.all([pay.execute(settle), pay.execute(settle)]);
    await runTwo();
    listening.unsubscribe();
    reporter.close();
    await runTwo();

    const counts = (holds, waits) => ({
      'bulkhead_hold_seconds_count{compartment="pay"}': holds,
      'bulkhead_wait_seconds_count{compartment="pay",outcome="admitted"}': waits,
    });
    expect(heard).toEqual(['admitted', 'released', 'admitted', 'released']);
    expect(await scrape()).toMatchObject(counts(2, 1));
    expect(await second.scrape()).toMatchObject(counts(4, 2));
  });

  it('starts the reasons that can apply at zero, also for a compartment that is created later', async () => {
    const { registry, scrape } = await start({ partitions: { maxConcurrentCalls: 1 } });
    await scrape();
    registry.create('late "one"', { parent: 'pay' });
    const zeros = Object.entries(await scrape()).filter(([series]) => /rejected.*late/.test(series));
    expect(zeros).toEqual(
      ['full', 'parent-full', 'partition-full'].map((reason) => [
        `bulkhead_rejected_total{compartment="late \\"one\\"",reason="${reason}"}`,
        0,
      ]),
    );
  });

  it('follows the circuit breaker', async () => {
    const { pay, scrape } = await start({ circuitBreaker: { minimumNumberOfCalls: 1 } });
    const states = async () => {
      const series = await scrape();
      return ['closed', 'open', 'half-open'].map(
        (state) => series[`bulkhead_circuit{compartment="pay",state="${state}"}`],
      );
    };
    expect(await states()).toEqual([1, 0, 0]);
    await expect(pay.execute(() => Promise.reject(new Error('down')))).rejects.toThrow('down');
    expect(await states()).toEqual([0, 1, 0]);
  });

  it('finds a global provider that is registered later, and has lost no count', async () => {
    const registry = new BulkheadRegistry({ compartments: { pay: {} } });
    onTestFinished(() => registry.close());
    new BulkheadMetrics(registry);
    await registry.get('pay').execute(() => {});
    const { meterProvider, scrape } = await startPrometheus();
    metrics.setGlobalMeterProvider(meterProvider);
    await expect
      .poll(scrape, { timeout: 10_000 })
      .toMatchObject({ 'bulkhead_admitted_total{compartment="pay"}': 1 });
  });

  it('gives the final totals once after it has closed, and then lets go of the registry', async () => {
    const { pay, reporter, scrape } = await start({});
    await pay.execute(() => {});
    reporter.close();
    const final = {
      'bulkhead_admitted_total{compartment="pay"}': 1,
      'bulkhead_hold_seconds_count{compartment="pay"}': 1,
    };
    expect(await scrape()).toMatchObject(final);
    await pay.execute(() => {});
    const status = vi.spyOn(pay, 'status');
    expect((await scrape())['bulkhead_hold_seconds_count{compartment="pay"}']).toBe(1);
    expect(status).not.toHaveBeenCalled();
  });

  it("notes a wait, a rejection and a timeout on each call's own span, and nothing on the others", async () => {
    otelContext.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    const spans = new InMemorySpanExporter();
    const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] });
    const registry = new BulkheadRegistry({ shutdownTimeout: 0 });
    const reporter = new BulkheadMetrics(registry);
    onTestFinished(() => reporter.close());
    const pay = registry.create('pay', {
      maxConcurrentCalls: 1,
      maxQueuedCalls: 2,
      maxWaitDuration: 500,
      maxCallDuration: 900,
    });
    const traced = (name: string, work, compartment = pay) =>
      provider.getTracer('test').startActiveSpan(name, async (span) => {
        await compartment.execute(work, { partition: 'secret-tenant' }).catch(() => {});
        span.end();
      });
    fakeClock();
    const first = deferred();
    const calls = [
      traced('ran', () => first.promise),
      traced('waited', () => deferred().promise),
      traced('expired', () => {}),
      traced('refused', () => {}),
    ];
    vi.advanceTimersByTime(100);
    first.resolve();
    await settle();
    await vi.advanceTimersByTimeAsync(1000);
    await Promise.all(calls);
    // A fake timer would not carry the call's async context.
    vi.useRealTimers();
    await traced('hung', () => deferred().promise, registry.create('slow', { maxCallDuration: 1 }));
    const notes = spans
      .getFinishedSpans()
      .map(({ name, events }) => [name, events.map((event) => [event.name, event.attributes])]);
    expect(Object.fromEntries(notes)).toEqual({
      ran: [],
      waited: [['bulkhead.waited', { compartment: 'pay', waited_ms: 100 }]],
      hung: [['bulkhead.timed_out', { compartment: 'slow' }]],
      expired: [['bulkhead.rejected', { compartment: 'pay', reason: 'full', waited_ms: 500 }]],
      refused: [['bulkhead.rejected', { compartment: 'pay', reason: 'full', waited_ms: 0 }]],
    });
  });

  it('names a wrong option', () => {
    const registry = new BulkheadRegistry();
    expect(() => new BulkheadMetrics(registry, { meterProvider: {} } as any)).toThrow(
      'metrics.meterProvider must be an OpenTelemetry MeterProvider',
    );
  });
});

describe('BulkheadMetricsModule', () => {
  it("reports the application's compartments and context bulkhead", async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const { app } = await startApp({
      options: { compartments: { pay: { maxConcurrentCalls: 3 } } },
      imports: [
        BulkheadMetricsModule.forRootAsync({ useFactory: async () => ({ meterProvider }) }),
        ContextBulkheadModule.forRoot({ countTokens: (text) => text.length }),
      ],
    });
    await app.get(ContextBulkhead).capToolOutput('four', { tool: 'grep' });
    const agent = app.get(ContextBulkhead).agent('docs');
    await agent.add({ role: 'tool', tool: 'cat', content: 'four' });
    agent.recordUsage({ inputTokens: 70, outputTokens: 30 });
    await agent.report({ status: 'ok', keyFinding: 'Done.' });
    expect(await scrape()).toMatchObject({
      'bulkhead_agent_spent_tokens_total{agent="docs"}': 100,
      'bulkhead_agent_reports_total{agent="docs",status="ok"}': 1,
      'bulkhead_tool_spent_tokens_total{tool="cat"}': 8,
      'bulkhead_limit{compartment="pay"}': 3,
      'bulkhead_tool_tokens_total{tool="grep"}': 4,
      'bulkhead_tool_truncations_total{tool="grep"}': 0,
    });
  });

  it('names the fix when BulkheadModule is missing', async () => {
    await expect(startApp({ options: null, imports: [BulkheadMetricsModule.forRoot()] })).rejects.toThrow(
      'BulkheadMetricsModule needs BulkheadModule.forRoot()',
    );
  });
});
