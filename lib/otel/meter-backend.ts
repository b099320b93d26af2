import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import { readGroup, type MetricsBackend } from '../metrics/index.js';

export function meterBackend(meter: Meter): MetricsBackend {
  return {
    counter({ name, unit, description }) {
      const counter = meter.createCounter(name, { unit, description });
      return (value, labels) => counter.add(value, labels);
    },

    histogram({ name, unit, description }, buckets) {
      const advice = { explicitBucketBoundaries: buckets };
      const histogram = meter.createHistogram(name, { unit, description, advice });
      return (value, labels) => histogram.record(value, labels);
    },

    observe(group) {
      const instruments = group.readings.map(({ name, kind, unit, description }) =>
        kind === 'gauge'
          ? meter.createObservableGauge(name, { unit, description })
          : meter.createObservableCounter(name, { unit, description }),
      );
      let isLast = false;
      const collect: BatchObservableCallback = (result) => {
        readGroup(group, (index, value, labels) => result.observe(instruments[index]!, value, labels));
        // Deferred, because the SDK is iterating over its callbacks.
        if (isLast) queueMicrotask(() => meter.removeBatchObservableCallback(collect, instruments));
      };
      meter.addBatchObservableCallback(collect, instruments);
      // The SDK usually shuts down after the application, and its last export should hold the final totals.
      return () => void (isLast = true);
    },
  };
}
