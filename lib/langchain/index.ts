export { bulkheadMiddleware, type BulkheadMiddleware } from './bulkhead-middleware.js';
