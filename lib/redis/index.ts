export { RedisArtifactStore, type RedisArtifactStoreOptions } from './redis-artifact-store.js';
export { RedisFleetStore, type RedisFleetStoreOptions } from './redis-fleet-store.js';
export { RedisLeaseStore, type RedisLeaseStoreOptions } from './redis-lease-store.js';
