import { ModulesContainer } from '@nestjs/core';
import { logOf } from '../../core/extension.js';
import { Container } from '../internals/container.js';
import { bindInstance, injectInto, STANDALONE_RUNTIME } from '../runtime/applications.js';
import { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { Startup } from './startup.js';

const MODULES = Symbol.for('nestjs-bulkhead.modules');
const SHARED = Symbol.for('nestjs-bulkhead.without-module');

interface Shared {
  standalone?: BulkheadRuntime;
  /** Undefined for an application that has the module. */
  startups: WeakMap<ModulesContainer, Startup | undefined>;
}

/** Global, so that both copies of the library start an application once, and keep one limit. */
const shared = ((globalThis as { [SHARED]?: Shared })[SHARED] ??= { startups: new WeakMap() });

/** Keeps a decorated class guarded where nothing imports `BulkheadModule`, in an application or outside any. */
export function guardWithoutModule(prototype: object): void {
  injectInto(prototype, MODULES, ModulesContainer, onCreated);
  if (STANDALONE_RUNTIME in prototype) return;
  Object.defineProperty(prototype, STANDALONE_RUNTIME, {
    get: () => (shared.standalone ??= new BulkheadRuntime()),
  });
}

function onCreated(instance: object, modules: ModulesContainer): void {
  // A testing library may inject a mock.
  if (!(modules instanceof ModulesContainer)) return;
  if (!shared.startups.has(modules)) shared.startups.set(modules, startIfNoModule(new Container(modules)));
  const startup = shared.startups.get(modules);
  if (startup === undefined) return;
  bindInstance(instance, startup.runtime);
  startup.check(instance);
}

/** As `forRoot()` would. */
function startIfNoModule(container: Container): Startup | undefined {
  if (container.hasBulkheadModule) return undefined;
  const startup = new Startup({}, new BulkheadRuntime(container), container);
  const registry = startup.plan();
  startup.connect().catch((error: unknown) => {
    logOf(registry).write('error', 'The transports could not be prepared. Import BulkheadModule.', error);
  });
  return startup;
}
