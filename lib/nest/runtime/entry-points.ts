import type { Type } from '@nestjs/common';
import { currentContext } from '../../core/extension.js';
import { classDeclarations, guardedMethodsOf } from '../decorators/class-methods.js';
import { watchEmitters } from '../internals/event-emitter.js';
import { HEADERS_METADATA, SSE_METADATA } from '../internals/metadata.js';
import { runSagaCommandsAsJobs } from '../internals/sagas.js';
import { jobKindsOf } from '../internals/job-methods.js';
import type { ModuleSettings } from '../options.js';
import { methodsOf, type Method } from '../reflection.js';
import { graphql } from '../transports/graphql.js';
import { rpc } from '../transports/rpc.js';
import { isHandler } from '../transports/transports.js';
import { isCacheHeader } from './fallback-answers.js';

const besideListeners = new WeakSet<Type>();

/** Whether the class is in an application with `@OnEvent` listeners, which must know if a request is waiting for them. */
export const mayEmit = (type: Type): boolean => besideListeners.has(type);

/**
 * The methods, by class, that are wrapped whether or not they are guarded, to give the calls inside them a context.
 * An application with no tenants, events, jobs or resolvers has only its `@Sse()` routes, if it guards a provider:
 * Nest answers those before they have their stream, so nothing else shows whose that is.
 */
export function findEntryPoints(classes: Type[], settings: ModuleSettings): Map<Type, Set<string>> {
  const methods = [...new Set(classes)].flatMap((type) =>
    [...methodsOf(type)].map(([key, method]) => ({ type, key, method, kinds: jobKindsOf(type, key) })),
  );
  if (methods.some(({ kinds }) => kinds.includes('emitter'))) {
    watchEmitters(classes);
    for (const type of classes) besideListeners.add(type);
  }
  runSagaCommandsAsJobs(classes);
  const hasContexts =
    namesTenants(settings, classes) ||
    currentContext() !== undefined ||
    methods.some(({ method, kinds }) => kinds.length > 0 || formsGroups(method));
  const entryPoints = new Map<Type, Set<string>>();
  const guardsProvider = classes.some(
    (type) => declarationsIn([type]).length > 0 && ![...methodsOf(type).values()].some(isHandler),
  );
  const eventStreams = methods.filter(
    ({ method }) => guardsProvider && Reflect.hasMetadata(SSE_METADATA, method),
  );
  for (const { type, key, method, kinds } of hasContexts ? methods : eventStreams) {
    // GraphQL calls `__resolveType` with other arguments than a resolver's.
    if (kinds.length > 0 || (isHandler(method) && key !== '__resolveType'))
      entryPoints.set(type, (entryPoints.get(type) ?? new Set()).add(key));
  }
  return entryPoints;
}

const formsGroups = (method: Method): boolean => rpc.handles(method) || graphql.handles(method);

/** Whether a provider's fallback could end up in the answer of a route that is cached. */
export function mayCacheFallback(classes: Type[], hasCacheModule: boolean): boolean {
  const setsCacheHeader = (method: Method): boolean => {
    const headers: { name: string }[] = Reflect.getMetadata(HEADERS_METADATA, method) ?? [];
    return headers.some(({ name }) => isCacheHeader(name.toLowerCase()));
  };
  return (
    declarationsIn(classes).some((declared) => Object(declared).fallback !== undefined) &&
    (hasCacheModule || classes.some((type) => [...methodsOf(type).values()].some(setsCacheHeader)))
  );
}

const declarationsIn = (classes: Type[]): unknown[] =>
  classes.flatMap((type) => [
    ...classDeclarations(type),
    ...guardedMethodsOf(type).flatMap(({ declarations }) => declarations),
  ]);

/** Whether anything gives calls a tenant or a priority, or has them share slots. */
export function namesTenants(settings: ModuleSettings, classes: Type[]): boolean {
  const all = [
    settings,
    settings.defaults,
    ...settings.compartments.values(),
    ...settings.endpoints.values(),
    ...declarationsIn(classes),
  ];
  return all.some((options) => {
    const { classify, partitions, reentrant } = Object(options) as Record<string, unknown>;
    return Boolean(classify ?? partitions ?? reentrant);
  });
}
