import type { Attributes, BatchObservableCallback, Meter } from '@opentelemetry/api';

/** Reports one value of a metric. An undefined value leaves the series out. */
export type Report = (value: number | boolean | undefined, attributes?: Attributes) => void;

/** A metric that is read from a status when it is collected, and so costs calls nothing. */
export interface Reading<Status> {
  name: string;
  kind: 'gauge' | 'counter';
  unit: string;
  description: string;
  read(status: Status, report: Report): void;
}

/** Registers the readings, for each subject that `subjects` lists at a collection. Returns what ends that. */
export function observe<Status>(
  meter: Meter,
  readings: Reading<Status>[],
  subjects: () => [Attributes, Status][],
): () => void {
  const instruments = readings.map(({ name, kind, unit, description }) =>
    kind === 'gauge'
      ? meter.createObservableGauge(name, { unit, description })
      : meter.createObservableCounter(name, { unit, description }),
  );
  let isLast = false;
  const collect: BatchObservableCallback = (result) => {
    for (const [subject, status] of subjects()) {
      readings.forEach((reading, index) =>
        reading.read(status, (value, attributes) => {
          if (value !== undefined)
            result.observe(instruments[index]!, Number(value), { ...subject, ...attributes });
        }),
      );
    }
    // Deferred, because the SDK is iterating over its callbacks.
    if (isLast) queueMicrotask(() => meter.removeBatchObservableCallback(collect, instruments));
  };
  meter.addBatchObservableCallback(collect, instruments);
  // The SDK usually shuts down after the application, and its last export should hold the final totals.
  return () => void (isLast = true);
}
