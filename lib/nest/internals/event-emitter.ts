// A listener cannot tell `emit` from `emitAsync`, or either from a direct call, so both leave a mark in the context.
import type { Type } from '@nestjs/common';
import {
  currentContext,
  EMPTY_CONTEXT,
  extendContext,
  runInContext,
  type CallContext,
} from '../../core/extension.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Method } from '../reflection.js';

/** One call of `emit` or `emitAsync`. */
export interface Emission {
  /** The context of the code that emitted. */
  readonly from: CallContext | undefined;
  /** `emitAsync` has not settled yet. A listener that it does not wait for, as with `async: true`, starts later. */
  isAwaited: boolean;
}

const emissions = new WeakMap<CallContext, Emission>();
const watched = new WeakSet<Method>();

export function currentEmission(): Emission | undefined {
  const context = currentContext();
  return context && emissions.get(context);
}

/** Patches those of the classes that are an EventEmitter2. */
export function watchEmitters(classes: Type[]): void {
  for (const { name, prototype } of classes) {
    if (!['emit', 'emitAsync', 'onAny'].every((key) => key in prototype)) continue;
    for (const key of ['emit', 'emitAsync']) {
      if (!watched.has(prototype[key]))
        Reflect.set(prototype, key, marking(prototype[key], key === 'emitAsync'));
      if (watched.has(prototype[key])) continue;
      throw new BulkheadConfigError(
        `${name}.${key} cannot be wrapped, so a full compartment would lose events. Do not freeze its prototype.`,
      );
    }
  }
}

function marking(emit: Method, isAsync: boolean): Method {
  function marked(this: unknown, ...args: unknown[]): unknown {
    const emission: Emission = { from: currentContext(), isAwaited: isAsync };
    const context = extendContext(emission.from ?? EMPTY_CONTEXT, {});
    emissions.set(context, emission);
    const result = runInContext(context, () => emit.apply(this, args));
    return isAsync ? Promise.resolve(result).finally(() => (emission.isAwaited = false)) : result;
  }
  watched.add(marked);
  return marked;
}
