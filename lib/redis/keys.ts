import { createHash } from 'node:crypto';

/** Processes of different releases share these keys, so any change to them or their contents needs a new version. */
const FORMAT = 'v1';

/** The braces are a hash tag: Redis Cluster keeps a compartment and its tenants on one node, for one script. */
export function compartmentKey(prefix: string, compartment: string): string {
  const name = compartment.replace(/[%{}]/g, encodeURIComponent);
  return `${prefix}:${FORMAT}:{${name}}`;
}

export function quotaKey(compartmentKey: string): string {
  return `${compartmentKey}:quota`;
}

/** Tenant keys are often private, so Redis sees a digest. JSON keeps "no tenant" apart from every string. */
export function partitionKey(key: string, partition: string | undefined): string {
  const digest = createHash('sha256').update(JSON.stringify(partition ?? null));
  return `${key}:${digest.digest('hex').slice(0, 32)}`;
}

/** Ends like the tenant's key, so that a compartment's hash tells where else each of its leases is counted. */
export function leaseId(owner: string, attempt: number, [key, tenantKey]: string[]): string {
  return `${owner}.${attempt}${tenantKey?.slice(key!.length) ?? ''}`;
}

export function keysOfLease(compartmentKey: string, id: string): string[] {
  const [, digest] = id.split(':');
  return digest === undefined ? [compartmentKey] : [compartmentKey, `${compartmentKey}:${digest}`];
}

export function wakeUpChannel(prefix: string, owner: string): string {
  return `${prefix}:${FORMAT}:wake:${owner}`;
}
