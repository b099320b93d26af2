import { BulkheadRegistry, type BulkheadRegistryOptions } from 'nestjs-bulkhead';
import { BulkheadAdminServer, type BulkheadAdminOptions } from 'nestjs-bulkhead/admin';
import { onTestFinished } from 'vitest';

export const token = 'a-token-for-the-tests';

/** Starts an admin server on a free loopback port, and closes it when the test ends. */
export async function startAdmin(
  options: BulkheadAdminOptions = {},
  compartments: BulkheadRegistryOptions['compartments'] = { payments: { maxConcurrentCalls: 2 } },
  stores: BulkheadRegistryOptions = {},
) {
  const registry = new BulkheadRegistry({ compartments, shutdownTimeout: 0, ...stores });
  const admin = new BulkheadAdminServer(registry, { port: 0, ...options });
  await admin.listen();
  onTestFinished(async () => {
    await Promise.all([admin.close(), registry.close()]);
  });
  return { registry, admin, url: admin.url!, port: Number(new URL(admin.url!).port) };
}
