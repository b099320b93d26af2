import { addSignalParameter } from './guarded-method.js';

/** Gives a parameter the permit's `AbortSignal`, which aborts when the caller leaves or `maxCallDuration` passes. */
export function BulkheadSignal(): ParameterDecorator {
  return (prototype, key, index) => addSignalParameter(prototype, String(key), index);
}
