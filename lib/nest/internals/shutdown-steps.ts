import { Server } from 'node:net';
import { NestApplicationContext, type ModulesContainer, type NestContainer } from '@nestjs/core';
import type { MicroserviceServer } from './microservice-server.js';
import { unsupportedNest } from './unsupported.js';

/** What Nest's hooks cannot tell a module: they run too late, and a global module's run last. */
export interface ShutdownSteps {
  /** An HTTP application has made a server. */
  onHttpServer(server: Server): void;
  /** A microservice has made its server. */
  onMicroserviceServer(server: MicroserviceServer): void;
  /** Before any hook runs and before any server closes. It may be called more than once. */
  begin(signal?: string): Promise<void>;
  /** After the last hook. */
  end(): Promise<void>;
}

/** What we use of Nest's applications, microservices, contexts and testing modules. */
interface Application {
  container: NestContainer;
  serverInstance?: MicroserviceServer;
  isTerminated?: boolean;
  getHttpServer?(): unknown;
  close: (this: Application, signal?: string) => Promise<void>;
  selectContextModule: (this: Application) => void;
  callDestroyHook: (this: Application) => Promise<void>;
  callBeforeShutdownHook: (this: Application, signal?: string) => Promise<void>;
  callShutdownHook: (this: Application, signal?: string) => Promise<void>;
}

const PATCHED = [
  'selectContextModule',
  'callDestroyHook',
  'callBeforeShutdownHook',
  'callShutdownHook',
] as const;

const applications = new WeakMap<ModulesContainer, ShutdownSteps>();
const stepsOf = ({ container }: Application): ShutdownSteps | undefined =>
  applications.get(container.getModules());
let isPatched = false;

/** Has Nest call `steps` for every application that is made of these modules. Others are left as they are. */
export function addShutdownSteps(modules: ModulesContainer, steps: ShutdownSteps): void {
  if (!isPatched) patch(NestApplicationContext.prototype as unknown as Application);
  isPatched = true;
  applications.set(modules, steps);
}

function patch(prototype: Application): void {
  const missing = PATCHED.find((name) => typeof prototype[name] !== 'function');
  if (missing !== undefined) {
    throw unsupportedNest(`NestApplicationContext.${missing}`, 'shutdown would cut running calls');
  }
  const { selectContextModule, callDestroyHook, callBeforeShutdownHook, callShutdownHook } = prototype;

  // The constructors of applications and microservices call it.
  prototype.selectContextModule = function () {
    selectContextModule.call(this);
    const steps = stepsOf(this);
    if (steps === undefined) return;
    if (this.serverInstance !== undefined) patchMicroservice(this, steps);
    else queueMicrotask(() => findHttpServers(this, steps));
  };

  // Nest calls the next two in a row, and tells only the second of the signal. So the first waits for the second.
  prototype.callDestroyHook = async function () {
    if (stepsOf(this) === undefined) await callDestroyHook.call(this);
  };
  prototype.callBeforeShutdownHook = async function (signal) {
    const steps = stepsOf(this);
    if (steps !== undefined) {
      await steps.begin(signal);
      await callDestroyHook.call(this);
    }
    await callBeforeShutdownHook.call(this, signal);
  };

  prototype.callShutdownHook = async function (signal) {
    try {
      await callShutdownHook.call(this, signal);
    } finally {
      await stepsOf(this)?.end();
    }
  };
}

function findHttpServers(application: Application, steps: ShutdownSteps): void {
  const server = application.getHttpServer?.();
  if (!(server instanceof Server)) return;
  steps.onHttpServer(server);
  // On `localhost`, its default, Fastify starts one more server for each further address.
  const host = application.container.getHttpAdapterHostRef();
  host.listen$.subscribe(() => {
    const instance = host.httpAdapter.getInstance<Record<symbol, Server[]> | undefined>() ?? {};
    const key = Object.getOwnPropertySymbols(instance).find(
      ({ description }) => description === 'fastify.serverBindings',
    );
    if (key !== undefined) for (const further of instance[key]!) steps.onHttpServer(further);
  });
}

/** A microservice's `close` closes its server before it runs any hook. */
function patchMicroservice(microservice: Application, steps: ShutdownSteps): void {
  steps.onMicroserviceServer(microservice.serverInstance!);
  const { close } = microservice;
  microservice.close = async (signal) => {
    if (!microservice.isTerminated) await steps.begin(signal);
    await close.call(microservice, signal);
  };
}
