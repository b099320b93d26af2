export {
  BulkheadHealthIndicator,
  type BulkheadHealth,
  type BulkheadHealthOptions,
} from './bulkhead.health.js';
