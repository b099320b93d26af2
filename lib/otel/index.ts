export { BulkheadMetrics, type BulkheadMetricsOptions } from './bulkhead-metrics.js';
export { BulkheadMetricsModule } from './metrics.module.js';
