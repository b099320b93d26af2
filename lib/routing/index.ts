export { FileCellStore, type FileCellStoreOptions } from './stores/file-cell-store.js';
export {
  RedisCellStore,
  type RedisCellClient,
  type RedisCellStoreOptions,
} from './stores/redis-cell-store.js';
export { PlacementGuard, type PlacementGuardOptions } from './nest/placement.guard.js';
export type { CellAnswers } from './cells/ask-all.js';
export { CellRouter } from './cells/cell-router.js';
export { CellRoutingError, type CellRoutingReason } from './cells/cell-routing-error.js';
export type { CellAssignment, CellChange, CellStore, CellUsage } from './cells/cell-store.js';
export type { Cell, CellRouterOptions, CopyTenant, DrainOptions, MoveOptions } from './cells/options.js';
export { blastRadius, type BlastRadius, type BlastRadiusOptions } from './shards/blast-radius.js';
export type { ShardNode, ShardPool, ShardRouterOptions } from './shards/layout.js';
export { ShardRouter, type PickNodeOptions, type ShardLookupOptions } from './shards/shard-router.js';
