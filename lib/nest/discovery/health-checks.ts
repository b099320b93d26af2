import type { Type } from '@nestjs/common';
import type { Container } from '../internals/container.js';
import { injectedTokens } from '../internals/injected-tokens.js';
import { API_RESPONSE_METADATA, HEADERS_METADATA } from '../internals/metadata.js';
import type { Method } from '../reflection.js';

/** By name, so that terminus is not loaded. */
const isHealthCheckService = (token: unknown): boolean =>
  typeof token === 'function' && token.name === 'HealthCheckService';

/**
 * Which of a controller's handlers are terminus checks. `@HealthCheck()` sets no metadata of its own, only a Swagger
 * entry and a header, and both are optional. Any route may have that header, so it counts only beside terminus.
 */
export function healthChecksAmong(handlers: Method[], type: Type, container: Container): Method[] {
  const injectsService = injectedTokens(type).some(isHealthCheckService);
  const trustsHeader =
    handlers.some(forbidsCaching) &&
    !handlers.some(documentsHealthCheck) &&
    [...container.dependenciesOf(type)].some(isHealthCheckService);
  return handlers.filter(
    (method) =>
      documentsHealthCheck(method) ||
      (trustsHeader && forbidsCaching(method)) ||
      (injectsService && method.toString().includes('.check(')),
  );
}

function forbidsCaching(method: Method): boolean {
  const headers: { name: string; value: unknown }[] = Reflect.getMetadata(HEADERS_METADATA, method) ?? [];
  return headers.some(
    ({ name, value }) => name === 'Cache-Control' && value === 'no-cache, no-store, must-revalidate',
  );
}

function documentsHealthCheck(method: Method): boolean {
  return (
    Reflect.getMetadata(API_RESPONSE_METADATA, method)?.[503]?.description ===
    'The Health Check is not successful'
  );
}
