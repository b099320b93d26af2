export { BulkheadAdminServer } from './admin-server.js';
export { BulkheadAdminModule } from './admin.module.js';
export type { BulkheadAdminOptions } from './options.js';
