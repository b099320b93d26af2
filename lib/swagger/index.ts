export { addBulkheadResponses, type BulkheadResponsesOptions } from './add-bulkhead-responses.js';
