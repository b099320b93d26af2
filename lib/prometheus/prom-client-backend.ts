import { Counter, Gauge, Histogram, type CounterConfiguration } from 'prom-client';
import { readGroup, type Metric, type MetricsBackend, type ReadingGroup } from '../metrics/index.js';

/** With `AggregatorRegistry`, amounts of several processes add up. Times, shares and states do not. */
const GAUGE_AGGREGATORS: Record<string, 'max' | 'average' | undefined> = {
  s: 'max',
  '{loop}': 'average',
  '{state}': 'average',
};

/** Makes prom-client's metrics, and registers them nowhere. */
export class PromClientBackend implements MetricsBackend {
  /** By the name that Prometheus sees. */
  readonly metrics = new Map<string, Counter | Gauge | Histogram>();
  private readonly readers: (() => void)[] = [];
  private isFresh = false;

  counter(metric: Metric): ReturnType<MetricsBackend['counter']> {
    const counter = this.add(Counter, metric);
    return (value, labels) => counter.inc(labels, value);
  }

  histogram(metric: Metric, buckets: number[]): ReturnType<MetricsBackend['histogram']> {
    const histogram = this.add(Histogram, metric, { buckets: [...buckets] });
    return (value, labels) => histogram.observe(labels, value);
  }

  observe<Status>(group: ReadingGroup<Status>): () => void {
    const metrics = group.readings.map((reading) => {
      const metric = { ...reading, labels: [...group.labels, ...(reading.labels ?? [])] };
      return reading.kind === 'counter'
        ? this.add(Counter, metric)
        : this.add(Gauge, metric, { aggregator: GAUGE_AGGREGATORS[reading.unit] ?? 'sum' });
    });
    this.readers.push(() => {
      for (const metric of metrics) {
        metric.reset();
        // A metric with no labels starts at 0, even if there is nothing to report.
        metric.remove({});
      }
      readGroup(group, (index, value, labels) => metrics[index]!.inc(labels, value));
    });
    // Nothing runs between scrapes, and the last one may come after the registry has closed.
    return () => {};
  }

  private add<T extends Counter | Gauge | Histogram>(
    Kind: new (configuration: Omit<CounterConfiguration<string>, 'collect'>) => T,
    { name: dotted, description: help, labels: labelNames = [] }: Metric,
    extra: object = {},
  ): T {
    const name = dotted.replaceAll('.', '_') + ((Kind as unknown) === Counter ? '_total' : '');
    const configuration = { name, help, labelNames, registers: [], collect: () => this.read(), ...extra };
    const metric = new Kind(configuration);
    this.metrics.set(name, metric);
    return metric;
  }

  /** A scrape asks every metric in one synchronous step, for which one reading of each status will do. */
  private read(): void {
    if (this.isFresh) return;
    this.isFresh = true;
    void Promise.resolve().then(() => (this.isFresh = false));
    for (const read of this.readers) read();
  }
}
