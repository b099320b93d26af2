import type { EventEmitter } from 'node:events';
import { watchServer } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import type { Container } from '../internals/container.js';
import { declareExpressProperties } from '../internals/express-shapes.js';
import { followRequests } from './current-request.js';
import { mayCacheFallback } from './entry-points.js';

/** Adds to an HTTP server only what this application needs, since every request pays for it. */
export function prepareHttpServer(
  server: EventEmitter,
  registry: BulkheadRegistry,
  container: Container,
  hasListeners: boolean,
): void {
  watchServer(registry, server);
  if (registry.eventLoopStatus() !== undefined) declareExpressProperties(server, container.moduleRef);
  if (hasListeners || mayCacheFallback(container.knownClasses, container.provides('CACHE_MANAGER')))
    followRequests(server);
}
