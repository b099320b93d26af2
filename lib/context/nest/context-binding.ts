import { Inject, Logger, Optional } from '@nestjs/common';
import { ContextBulkhead } from '../context-bulkhead.js';
import { classOf } from '../../nest/reflection.js';
import { CONTEXT_BULKHEAD } from '../../nest/tokens.js';

const CONTEXT = Symbol.for('nestjs-bulkhead.context.instance');

type Host = { [CONTEXT]?: ContextBulkhead };

const warned = new WeakSet<object>();
/** Those of the applications that are running. */
export const runningContexts = new Set<ContextBulkhead>();
let standalone: ContextBulkhead | undefined;

/** Has Nest hand each instance its own application's `ContextBulkhead`, in whatever scope it is made. */
export function injectContext(prototype: object): void {
  if (Reflect.hasMetadata(CONTEXT, prototype)) return;
  Reflect.defineMetadata(CONTEXT, true, prototype);
  Inject(CONTEXT_BULKHEAD)(prototype, CONTEXT);
  Optional()(prototype, CONTEXT);
}

export function bindContext(instance: unknown, context: ContextBulkhead): void {
  const type = classOf(instance);
  if (type && Reflect.hasMetadata(CONTEXT, type.prototype)) (instance as Host)[CONTEXT] = context;
}

/** An instance that Nest did not make uses the only application. Without one, the defaults still cap it. */
export function contextOf(instance: unknown, prototype: object): ContextBulkhead {
  const context = (instance as Host | undefined)?.[CONTEXT];
  if (context) return context;
  if (runningContexts.size === 1) return [...runningContexts][0]!;
  if (!warned.has(prototype)) {
    warned.add(prototype);
    new Logger('ContextBulkhead').warn(
      `${prototype.constructor.name} has no ContextBulkhead, so @CapToolOutput uses the default options. Import ContextBulkheadModule.forRoot(), and let Nest make the instance.`,
    );
  }
  return (standalone ??= new ContextBulkhead());
}
