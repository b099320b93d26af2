export type Labels = Record<string, string>;

/** A metric, in terms that fit both OpenTelemetry and Prometheus. */
export interface Metric {
  /** With dots, and with no `_total`. */
  name: string;
  unit: string;
  description: string;
  /** The names of its labels, apart from those of its subject. */
  labels?: string[];
}

/** Reports one value of a metric. An undefined value leaves the series out. */
export type Report = (value: number | boolean | undefined, labels?: Labels) => void;

/** A metric that is read from a status when it is collected, and so costs calls nothing. */
export interface Reading<Status> extends Metric {
  kind: 'gauge' | 'counter';
  read(status: Status, report: Report): void;
}

/** The readings of one kind of subject, such as compartments. */
export interface ReadingGroup<Status> {
  readings: Reading<Status>[];
  /** The names of the labels that tell subjects apart. */
  labels: string[];
  /** Called once for each collection. */
  subjects(): [Labels, Status][];
}

export type Recorder = (value: number, labels: Labels) => void;

/** A metrics library. */
export interface MetricsBackend {
  counter(metric: Metric): Recorder;
  histogram(metric: Metric, buckets: number[]): Recorder;
  /** Reads the group at each collection, before counters and histograms. Returns what ends that. */
  observe<Status>(group: ReadingGroup<Status>): () => void;
}

/** Reads every series of a group. `index` is that of the reading. */
export function readGroup<Status>(
  group: ReadingGroup<Status>,
  onValue: (index: number, value: number, labels: Labels) => void,
): void {
  for (const [subject, status] of group.subjects()) {
    group.readings.forEach((reading, index) =>
      reading.read(status, (value, labels) => {
        if (value !== undefined) onValue(index, Number(value), { ...subject, ...labels });
      }),
    );
  }
}
