import { spawnSync } from 'node:child_process';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { registerBulkheadMetrics } from 'nestjs-bulkhead/prometheus';
import { AggregatorRegistry, register, Registry } from 'prom-client';
import { expect, it, onTestFinished, vi } from 'vitest';
import { seriesIn } from '../otel/support.js';
import { available, program } from '../support/servers/index.mjs';

function start(name = 'api', prom: Registry<any> = new Registry()) {
  const registry = new BulkheadRegistry({ compartments: { [name]: { maxConcurrentCalls: 1 } } });
  const remove = registerBulkheadMetrics(registry, prom);
  const scrape = async () => seriesIn(await prom.metrics());
  return { registry, compartment: registry.get(name), prom, remove, scrape };
}

it('reads each status once for a scrape, and counts nothing twice', async () => {
  const { registry, compartment, scrape } = start();
  const status = vi.spyOn(registry, 'status');
  await compartment.execute(() => compartment.execute(() => {}, { inherit: false }).catch(() => {}));
  const first = await scrape();
  expect(status).toHaveBeenCalledOnce();
  expect(first).toMatchObject({
    'bulkhead_admitted_total{compartment="api"}': 1,
    'bulkhead_rejected_total{compartment="api",reason="full"}': 1,
    'bulkhead_hold_seconds_count{compartment="api"}': 1,
  });
  expect(Object.keys(first).filter((series) => !series.includes('compartment='))).toEqual([]);
  registry.create('late');
  expect(await scrape()).toMatchObject({
    'bulkhead_admitted_total{compartment="api"}': 1,
    'bulkhead_hold_seconds_count{compartment="api"}': 1,
    'bulkhead_admitted_total{compartment="late"}': 0,
  });
});

it("shows the tokens of a cluster's quota, or of the local one if it has fewer", async () => {
  const acquire = async () => ({ granted: true, release() {}, tokensLeft: { quota: 7 } });
  const cluster = { quota: { tokens: 10, per: '1d' }, onUnavailable: 'reject' } as const;
  const registry = new BulkheadRegistry({
    leaseStore: { keepsQuotas: true, acquire, ping: async () => {} } as any,
    compartments: { shared: { cluster }, both: { cluster, quota: { tokens: 3, per: '1d' } } },
  });
  const prom = new Registry();
  registerBulkheadMetrics(registry, prom);
  for (const name of ['shared', 'both']) await registry.get(name).execute(() => {});
  const series = seriesIn(await prom.metrics());
  expect(series['bulkhead_quota_available{compartment="shared"}']).toBeCloseTo(7, 1);
  expect(series['bulkhead_quota_available{compartment="both"}']).toBeCloseTo(2, 1);
});

it('uses the global registry by default', async () => {
  onTestFinished(registerBulkheadMetrics(new BulkheadRegistry({ compartments: { api: {} } })));
  expect(await register.metrics()).toContain('bulkhead_active{compartment="api"} 0');
});

it('keeps the final totals until the next application takes their place', async () => {
  const first = start();
  expect(() => start('second', first.prom)).toThrow(/still open/);
  await first.compartment.execute(() => {});
  await first.registry.close();
  expect((await first.scrape())['bulkhead_admitted_total{compartment="api"}']).toBe(1);
  const second = start('second', first.prom);
  first.remove();
  expect(Object.keys(await second.scrape()).join()).not.toContain('"api"');
  expect((await second.scrape())['bulkhead_limit{compartment="second"}']).toBe(1);
  second.remove();
  expect(first.prom.getMetricsAsArray()).toEqual([]);
});

it('has the same names in OpenMetrics, and adds up across processes', async () => {
  const open = new Registry<any>();
  open.setContentType(Registry.OPENMETRICS_CONTENT_TYPE);
  const [one, other] = [start(), start('api', open)];
  await other.scrape();
  expect(await other.scrape()).toEqual(await one.scrape());
  const both = [await one.prom.getMetricsAsJSON(), await start().prom.getMetricsAsJSON()];
  expect(await AggregatorRegistry.aggregate(both).metrics()).toContain('bulkhead_limit{compartment="api"} 2');
});

it('names swapped arguments', () => {
  expect(() => registerBulkheadMetrics(new Registry() as never, new BulkheadRegistry() as never)).toThrow(
    /needs a BulkheadRegistry/,
  );
});

it.skipIf(!available('promtool'))("passes promtool's checks, whatever a compartment is called", async () => {
  const { prom, compartment } = start('GET /a"b\\c\n');
  await compartment.execute(() => {});
  const input = await prom.metrics();
  const { status, stderr } = spawnSync(program('promtool'), ['check', 'metrics'], {
    input,
    encoding: 'utf8',
  });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
});
