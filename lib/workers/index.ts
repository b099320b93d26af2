export type { WorkerBulkheadOptions, WorkerCallOptions } from './options.js';
export { WorkerBulkhead } from './worker-bulkhead.js';
export {
  getWorkersToken,
  InjectWorkers,
  WorkerBulkheadModule,
  type WorkerBulkheadAsyncOptions,
} from './worker-bulkhead.module.js';
