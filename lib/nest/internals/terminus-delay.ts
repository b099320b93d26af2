import type { BeforeApplicationShutdown } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

/**
 * Runs terminus's shutdown hooks now, in place of later. They fail readiness and, on SIGTERM, wait for
 * `gracefulShutdownTimeoutMs`. Nest runs them after `onModuleDestroy`, which would close pools under the requests that
 * are still served meanwhile.
 */
export async function runTerminusHooks(modules: ModulesContainer, signal: string | undefined): Promise<void> {
  const providers = [...modules.values()]
    .filter(({ metatype }) => metatype.name === 'TerminusModule')
    .flatMap((module) => [...module.providers.values()])
    .filter(({ name }) => name === 'HealthCheckExecutor' || name === 'GracefulShutdownService')
    .map(({ instance }) => instance as Partial<BeforeApplicationShutdown>);
  await Promise.all(
    providers.map(async (provider) => {
      const done: unknown = provider.beforeApplicationShutdown?.(signal);
      provider.beforeApplicationShutdown = () => {};
      await done;
    }),
  );
}
