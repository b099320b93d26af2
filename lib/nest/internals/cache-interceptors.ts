import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { InterceptorsContextCreator } from '@nestjs/core/interceptors/interceptors-context-creator.js';
import { filter, from, mergeAll, Observable } from 'rxjs';
import { isFromFallback } from '../runtime/fallback-answers.js';
import { unsupportedNest } from './unsupported.js';

let isPatched = false;

/**
 * Has a fallback's answer pass by Nest's `CacheInterceptor`, which stores every value that it sees and reads no header.
 * A global one may be in no module, so it is found as Nest gathers a handler's interceptors.
 */
export function keepFallbacksFromCaches(): void {
  if (isPatched) return;
  const create: unknown = Reflect.get(InterceptorsContextCreator.prototype, 'create');
  if (typeof create !== 'function')
    throw unsupportedNest('InterceptorsContextCreator.create', 'a fallback could be cached');
  isPatched = true;
  InterceptorsContextCreator.prototype.create = function (...args) {
    const interceptors: NestInterceptor[] = create.apply(this, args);
    return interceptors.map((interceptor) => (isCache(interceptor) ? bypassed(interceptor) : interceptor));
  };
}

/** By its shape, which subclasses share, since the package may not be installed. */
const isCache = (interceptor: NestInterceptor): boolean =>
  'cacheManager' in interceptor && 'trackBy' in interceptor;

function bypassed(cache: NestInterceptor): NestInterceptor {
  const intercept = (context: ExecutionContext, next: CallHandler): Observable<unknown> =>
    new Observable((subscriber) => {
      const mayStore = (value: unknown): boolean => {
        if (!isFromFallback(context.getArgs(), value)) return true;
        subscriber.next(value);
        return false;
      };
      const stored = cache.intercept(context, { handle: () => next.handle().pipe(filter(mayStore)) });
      return from(Promise.resolve(stored)).pipe(mergeAll()).subscribe(subscriber);
    });
  return { intercept };
}
