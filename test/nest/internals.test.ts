import { BadRequestException, Controller } from '@nestjs/common';
import { BaseExceptionFilterContext } from '@nestjs/core/exceptions/base-exception-filter-context.js';
import { PipesConsumer } from '@nestjs/core/pipes/pipes-consumer.js';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { freePort } from '../support/ports.mjs';

/** Each gives a function that puts Nest's own method back until the test ends, as an upgrade could. */
function undoing(prototype: any, key: string) {
  const original = prototype[key];
  return () => {
    const patched = prototype[key];
    prototype[key] = original;
    onTestFinished(() => void (prototype[key] = patched));
  };
}
const undoPipesPatch = undoing(PipesConsumer.prototype, 'apply');
const undoFiltersPatch = undoing(BaseExceptionFilterContext.prototype, 'createContext');

async function startService() {
  const handled: unknown[] = [];
  @Controller()
  class Orders {
    @MessagePattern('order')
    @Bulkhead()
    order(payload: unknown) {
      handled.push(payload);
      return 'ok';
    }
  }
  const module = await Test.createTestingModule({
    imports: [BulkheadModule.forRoot()],
    controllers: [Orders],
  }).compile();
  const options = { host: '127.0.0.1', port: await freePort() };
  const app = module.createNestMicroservice({ transport: Transport.TCP, options, logger: false });
  app.useGlobalPipes({
    transform(value) {
      if (value === 'invalid') throw new BadRequestException();
      return value;
    },
  });
  await app.listen();
  const client = ClientProxyFactory.create({ transport: Transport.TCP, options });
  onTestFinished(async () => {
    await client.close();
    await app.close();
  });
  return { handled, send: (payload: string) => firstValueFrom(client.send('order', payload)) };
}

describe('with a patch of Nest out of effect', () => {
  it('no payload reaches a guarded handler past its pipes', async () => {
    const { handled, send } = await startService();
    expect(await send('valid')).toBe('ok');
    await expect(send('invalid')).rejects.toBeDefined();
    undoPipesPatch();
    await expect(send('invalid')).rejects.toBeDefined();
    expect(handled).toEqual(['valid']);
  });

  it.each([
    ['PipesConsumer.apply', undoPipesPatch],
    ['BaseExceptionFilterContext.createContext', undoFiltersPatch],
  ])('start-up stops and names %s', async (name, undo) => {
    await startService();
    undo();
    await expect(startService()).rejects.toThrow(`${name} is not in effect`);
  });
});
