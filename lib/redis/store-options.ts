import type { Cluster, Redis } from 'ioredis';
import * as v from 'valibot';
import { nonEmptyText } from '../core/config/schema.js';
import { BulkheadConfigError } from '../core/model/config-error.js';

export const prefixOption = v.optional(
  v.pipe(nonEmptyText, v.excludes('{}', "must not contain '{}', which turns off Redis Cluster's hash tags")),
  'bulkhead',
);

/** Not a schema, whose message would quote a URL with its password. */
export function checkClient(client: Redis | Cluster, storeName: string): void {
  if (typeof client?.defineCommand === 'function') return;
  throw new BulkheadConfigError(
    `${storeName}'s client must be a Redis or a Cluster from ioredis, such as new Redis(url).`,
  );
}
