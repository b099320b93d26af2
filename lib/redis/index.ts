export { RedisArtifactStore, type RedisArtifactStoreOptions } from './redis-artifact-store.js';
export { RedisLeaseStore, type RedisLeaseStoreOptions } from './redis-lease-store.js';
