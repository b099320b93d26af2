// Global symbols, because the ESM and CommonJS copies of the library may load in one process.

/** Provides the application's `BulkheadRegistry`. */
export const REGISTRY = Symbol.for('nestjs-bulkhead.registry');

/** Provides the application's `ContextBulkhead`, if it has one. */
export const CONTEXT_BULKHEAD = Symbol.for('nestjs-bulkhead.context');

/** Provides the application's `BulkheadRuntime`, and is the property through which a guarded instance reaches it. */
export const RUNTIME = Symbol.for('nestjs-bulkhead.runtime');

/** Provides what was given to `BulkheadModule`. */
export const OPTIONS = Symbol.for('nestjs-bulkhead.options');
