export { ConnectionBulkhead } from './connection-bulkhead.js';
