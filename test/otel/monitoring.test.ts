import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { ContextBulkhead, FileArtifactStore } from 'nestjs-bulkhead/context';
import { BulkheadMetrics } from 'nestjs-bulkhead/otel';
import { registerBulkheadMetrics } from 'nestjs-bulkhead/prometheus';
import { Registry } from 'prom-client';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { deferred } from '../support/async.js';
import { floodWithCpu } from '../support/cpu.js';
import { eventually } from '../support/nest.js';
import { available, program } from '../support/servers/index.mjs';
import { seriesIn, startPrometheus } from './support.js';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const doc = (name: string) => readFileSync(path(`../../docs/${name}`), 'utf8');
const namesIn = (text: string) => [...new Set(text.match(/\bbulkhead_\w+/g))].sort();
const dashboard = JSON.parse(doc('monitoring/dashboard.json'));
const panelQueries: string[] = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const alertQueries: string[] = parse(doc('monitoring/alerts.yml')).groups[0].rules.map(({ expr }) => expr);

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-monitoring-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Uses every feature that has a metric. */
async function exercise() {
  const prometheus = await startPrometheus();
  const promRegistries = [new Registry(), new Registry()];
  const artifacts = new FileArtifactStore({ directory: temporaryFolder() });
  const context = new ContextBulkhead({ artifacts, countTokens: (text) => text.length });
  await context.capToolOutput('line\n'.repeat(2000), { tool: 'grep' });
  await context.agent('reviewer', { budgetTokens: 9000 }).add({ role: 'user', content: 'hello' });

  // Real time, so it comes before the clock is faked. A closed registry is read one last time.
  const watching = new BulkheadRegistry({ eventLoop: true, compartments: { heavy: {} } });
  new BulkheadMetrics(watching, { meterProvider: prometheus.meterProvider });
  registerBulkheadMetrics(watching, promRegistries[0]);
  const stopFlood = floodWithCpu(watching.get('heavy'));
  await eventually(() => expect(watching.get('heavy').status().cpu).toBeDefined());
  stopFlood();
  await watching.close();

  vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const registry = new BulkheadRegistry({
    leaseStore: { acquire: async () => ({ granted: false, reason: 'cluster-full' }), ping: async () => {} },
    compartments: {
      busy: { circuitBreaker: true, quota: { tokens: 1000, per: '1s' } },
      slow: { maxConcurrentCalls: 1, maxWaitDuration: 100, maxCallDuration: 200 },
      watched: { mode: 'observe' },
      shared: { cluster: { maxConcurrentCalls: 5, onUnavailable: 'reject' } },
    },
  });
  new BulkheadMetrics(registry, { meterProvider: prometheus.meterProvider, context });
  registerBulkheadMetrics(registry, promRegistries[1], { context });
  for (let call = 0; call < 2; call++)
    registry
      .get('slow')
      .execute(() => deferred().promise)
      .catch(() => {});
  for (let call = 0; call < 200; call++)
    await registry.get('busy').execute(() => void vi.advanceTimersByTime(100));
  return { ...prometheus, promRegistries };
}

it('prom-client and OpenTelemetry serve the same series, with the same values', async () => {
  const { scrape, promRegistries } = await exercise();
  const [loop, rest] = await Promise.all(promRegistries.map(async (one) => seriesIn(await one.metrics())));
  // The order of labels means nothing. The event loop moves on between two scrapes.
  const comparable = (series: Record<string, number>) =>
    Object.entries(series)
      .map(([key, value]) => [key.split(/[{,}]/).sort().join(), /heavy|event_loop/.test(key) || value].join())
      .sort();
  const ofOtel = comparable(await scrape());
  expect(ofOtel.length).toBeGreaterThan(100);
  expect(comparable({ ...loop, ...rest })).toEqual(ofOtel);
});

describe('the shipped monitoring files', () => {
  it('query only metrics and labels that the exporter serves', async () => {
    const scraped = await (await exercise()).scrape();
    expect(scraped['bulkhead_tool_truncations_total{tool="grep"}']).toBe(1);
    expect(scraped['bulkhead_timed_out_total{compartment="slow"}']).toBe(1);
    expect(scraped['bulkhead_timed_out_total{compartment="busy"}']).toBe(0);
    const series = Object.keys(scraped);
    const served = namesIn(series.join());
    for (const file of ['monitoring/dashboard.json', 'monitoring/alerts.yml']) {
      expect(namesIn(doc(file)).length).toBeGreaterThan(5);
      expect(served).toEqual(expect.arrayContaining(namesIn(doc(file))));
    }
    for (const query of [...panelQueries, ...alertQueries]) {
      const own = series.filter((one) => namesIn(query).includes(namesIn(one)[0]!)).join();
      const labels = [...query.matchAll(/by \((.*?)\)|(\w+)(?:=~?|!~)"/g)].flatMap(([, list, one]) =>
        (list ?? one!).split(', '),
      );
      // Prometheus adds `job` itself.
      expect(labels.filter((label) => label !== 'job' && !own.includes(`${label}="`))).toEqual([]);
    }
  });

  it('are backed by a manual that lists every metric', async () => {
    const families = (await (await exercise()).text()).match(/^# TYPE \w+/gm)!.join();
    expect(namesIn(doc('reference/monitoring.md'))).toEqual(namesIn(families));
  });
});

describe('the Kubernetes manifests of the manual', () => {
  const manifests = [...doc('routing/kubernetes.md').matchAll(/```yaml\n(.*?)```/gs)].flatMap(([, text]) =>
    parseAllDocuments(text!).map((document) => document.toJS()),
  );
  const specsOf = (kind: string) => manifests.filter((one) => one.kind === kind).map(({ spec }) => spec);
  const pod = specsOf('Deployment')[0].template.spec;

  it("let Prometheus reach the documented exporter's port", () => {
    const port = Number(/PrometheusExporter\({ port: (\d+)/.exec(doc('reference/monitoring.md'))![1]);
    const name = pod.containers[0].ports.find(({ containerPort }) => containerPort === port)?.name;
    expect(specsOf('NetworkPolicy')[0].ingress.flatMap(({ ports }) => ports)).toContainEqual({ port: name });
  });

  it('pause before SIGTERM, and leave time for the default shutdownTimeout', () => {
    const { seconds } = pod.containers[0].lifecycle.preStop.sleep;
    expect(pod.terminationGracePeriodSeconds).toBeGreaterThan(seconds + 10);
  });

  it('keep the name of a pod that is not ready', () => {
    expect(specsOf('Service').filter(({ clusterIP }) => clusterIP === 'None')).toMatchObject([
      { publishNotReadyAddresses: true },
    ]);
  });
});

describe.skipIf(!available('promtool'))('promtool', () => {
  function promtool(...args: string[]) {
    const { status, stdout, stderr } = spawnSync(program('promtool'), args, { encoding: 'utf8' });
    return { status, output: stdout + stderr };
  }

  it('sees each alert fire for a sick compartment and not for a well one', () => {
    expect(promtool('test', 'rules', path('alerts.test.yml'))).toEqual({
      status: 0,
      output: expect.stringContaining('SUCCESS'),
    });
  });

  it('accepts every query of the dashboard', () => {
    const rules = panelQueries.map((expr, index) => ({
      record: `panel_${index}`,
      expr: expr.replaceAll('$__rate_interval', '1m'),
    }));
    const file = join(temporaryFolder(), 'rules.yml');
    writeFileSync(file, stringify({ groups: [{ name: 'dashboard', rules }] }));
    expect(promtool('check', 'rules', file)).toEqual({
      status: 0,
      output: expect.stringContaining(`${rules.length} rules found`),
    });
  });
});
