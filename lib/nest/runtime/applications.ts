import { Inject, Optional } from '@nestjs/common';
import { RUNTIME } from '../tokens.js';

/** Gives a decorated class's instances a runtime when no application runs. Other classes lack it. */
export const STANDALONE_RUNTIME = Symbol.for('nestjs-bulkhead.standalone-runtime');
const RUNNING = Symbol.for('nestjs-bulkhead.applications');

/** What is needed of a runtime to choose it for an instance. */
export interface Application {
  /** Tells it from the mock that a testing module's `useMocker` injects in its place. */
  readonly isRuntime: true;
  readonly hasModule: boolean;
  /** Takes an instance, or a prototype for its class. */
  holds(instance: object): boolean;
}

interface Running {
  /** Weak, since tests often leave theirs open. */
  applications: WeakRef<Application>[];
  choices: WeakMap<object, Application | undefined>;
}

/** Global, so that both copies of the library see one list. */
const running = ((globalThis as { [RUNNING]?: Running })[RUNNING] ??= {
  applications: [],
  choices: new WeakMap(),
});

export function addApplication(application: Application): void {
  setApplications([...applications(), application]);
}

export function removeApplication(application: Application): void {
  setApplications(applications().filter((other) => other !== application));
}

/**
 * The runtime that guards an instance: the one that Nest injected, or else that of the application which holds it.
 * An instance of a decorated class that no application holds takes the latest one, or the standalone runtime.
 */
export function applicationOf(instance: object): Application | undefined {
  const { [RUNTIME]: injected } = instance as { [RUNTIME]?: Application };
  if (injected?.isRuntime === true) return injected;
  if (!running.choices.has(instance)) running.choices.set(instance, choose(instance));
  return running.choices.get(instance);
}

/** Has Nest give each instance that it creates the runtime of its own application. */
export function injectRuntime(prototype: object): void {
  injectInto(prototype, RUNTIME, RUNTIME, bindInstance);
}

/** Has Nest call `receive` with the provider of `token`, if it has one, for each instance that it creates. */
export function injectInto<T>(
  prototype: object,
  key: symbol,
  token: Parameters<typeof Inject>[0],
  receive: (instance: object, provided: T) => void,
): void {
  if (key in prototype) return;
  Object.defineProperty(prototype, key, {
    set(this: object, provided: T) {
      receive(this, provided);
    },
  });
  Inject(token)(prototype, key);
  Optional()(prototype, key);
}

/** Not enumerable, so that logging or comparing the instance shows nothing of ours. A frozen one stays unbound. */
export function bindInstance(instance: object, application: Application): void {
  Reflect.defineProperty(instance, RUNTIME, { value: application, writable: true, configurable: true });
}

function choose(instance: object): Application | undefined {
  const all = applications();
  const { [STANDALONE_RUNTIME]: standalone } = instance as { [STANDALONE_RUNTIME]?: Application };
  const latest = standalone && (all.findLast(({ hasModule }) => hasModule) ?? all.at(-1) ?? standalone);
  if (latest !== undefined && all.length <= 1) return latest;
  return all.findLast((application) => application.holds(instance)) ?? latest;
}

function applications(): Application[] {
  return running.applications.flatMap((reference) => reference.deref() ?? []);
}

function setApplications(all: Application[]): void {
  running.applications = all.map((application) => new WeakRef(application));
  running.choices = new WeakMap();
}
