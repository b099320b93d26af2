export { registerBulkheadMetrics, type PrometheusMetricsOptions } from './register-bulkhead-metrics.js';
