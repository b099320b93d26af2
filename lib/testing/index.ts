export { testBulkheads, type TestBulkheads } from './test-bulkheads.js';
