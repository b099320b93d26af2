export { RedisLeaseStore, type RedisLeaseStoreOptions } from './redis-lease-store.js';
