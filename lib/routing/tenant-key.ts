import { BulkheadConfigError } from '../core/model/config-error.js';

/** A missing header would otherwise be placed as the tenant "undefined". The message leaves out the key, which is private. */
export function checkTenantKey(tenant: unknown): void {
  if (typeof tenant !== 'string')
    throw new BulkheadConfigError(
      `A tenant must be a string, but this one is ${tenant === null ? 'null' : `of type ${typeof tenant}`}. ` +
        'Refuse a request that has no tenant, and convert a numeric id with String().',
    );
}
