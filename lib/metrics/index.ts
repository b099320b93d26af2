// The metrics that /otel and /prometheus both report. This folder is no subpath of the package.
export { readGroup, type Metric, type MetricsBackend, type ReadingGroup } from './backend.js';
export { contextOption, reportMetrics } from './report-metrics.js';
