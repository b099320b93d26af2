import { BulkheadRegistry } from 'nestjs-bulkhead';
import { BulkheadMetrics } from 'nestjs-bulkhead/otel';
import { expect, it, onTestFinished, vi } from 'vitest';
import { burn, floodWithCpu } from '../support/cpu.js';
import { startPrometheus } from './support.js';

const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 100 });

async function start(eventLoop: boolean) {
  const { meterProvider, scrape } = await startPrometheus();
  const registry = new BulkheadRegistry({ eventLoop, compartments: { heavy: {}, idle: {} } });
  onTestFinished(() => registry.close());
  new BulkheadMetrics(registry, { meterProvider });
  return { heavy: registry.get('heavy'), scrape };
}

it('has no series of the event loop without the option', async () => {
  const { scrape } = await start(false);
  expect(Object.keys(await scrape()).filter((series) => /_cpu_|_event_loop_/.test(series))).toEqual([]);
});

it('shows which compartment uses the event loop, in parts of it and in seconds', async () => {
  const { heavy, scrape } = await start(true);
  floodWithCpu(heavy);
  await eventually(async () => {
    const series = await scrape();
    expect(series['bulkhead_cpu_paced{compartment="heavy"}']).toBe(1);
    expect(series['bulkhead_cpu_utilization{compartment="heavy"}']).toBeGreaterThan(0.1);
    expect(series['bulkhead_cpu_call_seconds{compartment="heavy"}']).toBeGreaterThan(0.001);
    expect(series['bulkhead_cpu_call_seconds{compartment="heavy"}']).toBeLessThan(0.5);
    expect(series.bulkhead_event_loop_delay_seconds).toBeLessThan(1);
    expect(series.bulkhead_event_loop_unattributed).toBeLessThan(series.bulkhead_event_loop_utilization!);
    expect(series).not.toHaveProperty(['bulkhead_cpu_paced{compartment="idle"}']);
  });
});

it('counts the blocks of a compartment, from zero', async () => {
  const { heavy, scrape } = await start(true);
  expect((await scrape())['bulkhead_cpu_blocks_total{compartment="heavy"}']).toBe(0);
  await eventually(async () => {
    await heavy.execute(() => burn(250)).catch(() => {});
    expect((await scrape())['bulkhead_cpu_blocks_total{compartment="heavy"}']).toBeGreaterThan(0);
  });
  expect((await scrape())['bulkhead_cpu_blocks_total{compartment="idle"}']).toBe(0);
});
