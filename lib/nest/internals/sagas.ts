import type { Type } from '@nestjs/common';
import { MethodJob } from '../jobs/method-job.js';
import type { Method } from '../reflection.js';

/** The `EventBus` of @nestjs/cqrs. It uses its `commandBus` only for the commands of sagas. */
interface EventBus {
  commandBus: { execute(command: unknown): unknown };
}

const patched = new WeakSet<object>();

/** A saga's command has no caller to tell, but its handler cannot tell it from one that a request awaits. */
export function runSagaCommandsAsJobs(classes: Type[]): void {
  for (const { prototype } of classes) {
    const registerSaga: Method | undefined = prototype.registerSaga;
    if (registerSaga === undefined || !('publishAll' in prototype) || patched.has(prototype)) continue;
    patched.add(prototype);
    prototype.registerSaga = function (this: EventBus, ...args: unknown[]): unknown {
      const { commandBus } = this;
      if (!patched.has(commandBus)) {
        this.commandBus = {
          execute: (command) => new MethodJob('runDetached', command).call(() => commandBus.execute(command)),
        };
        patched.add(this.commandBus);
      }
      return registerSaga.apply(this, args);
    };
  }
}
