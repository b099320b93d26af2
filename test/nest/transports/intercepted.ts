import { setTimeout as sleep } from 'node:timers/promises';
import { UseInterceptors } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Bulkhead, BulkheadInterceptor, BulkheadSignal } from 'nestjs-bulkhead';
import { from, lastValueFrom, of } from 'rxjs';
import { beforeAll, describe, expect } from 'vitest';
import { eventually, Work } from '../../support/nest.js';
import type { Note, Wire } from './wires.js';
import { testOnlyIf } from '../../support/only-if.js';

/** Work that lies around a handler or goes on after it. */
export function intercepted(wire: Wire) {
  describe.skipIf(wire.server?.isMissing)(`around a handler over ${wire.name}`, () => {
    beforeAll(async () => {
      await wire.server?.ready();
    });

    // By default Nest runs no interceptor on a field, and no global one on a hybrid application's microservice.
    const places = /graphql/i.test(wire.name) ? ['handler', 'global'] : ['handler'];
    testOnlyIf(!wire.name.includes('field')).each(places)(
      'BulkheadInterceptor (%s) admits before a transaction, until its commit',
      async (place) => {
        const [work, commit] = [new Work(), new Work()];
        const connections = { open: 0, peak: 0 };
        const transaction = {
          async intercept(_, next) {
            connections.peak = Math.max(connections.peak, ++connections.open);
            const result = await commit.run(await lastValueFrom(next.handle()));
            connections.open--;
            return of(result);
          },
        };
        @wire.host()
        class Desk {
          @wire.handler('work')
          @UseInterceptors(...(place === 'handler' ? [BulkheadInterceptor] : []), transaction)
          @Bulkhead({ name: 'desk', maxConcurrentCalls: 2, maxWaitDuration: '20s', maxQueuedCalls: 3 })
          work(@wire.payload() note: Note) {
            return work.run(note);
          }
        }
        const providers =
          place === 'global' ? [{ provide: APP_INTERCEPTOR, useClass: BulkheadInterceptor }] : [];
        const { call, until, status } = await wire.start(Desk, { providers });
        const texts = ['a', 'b', 'c', 'd', 'e'];
        const calls = texts.map((text) => call('work', text));
        await until('desk', { active: 2, queued: 3 });
        expect(await call('work', 'f')).toMatchObject({ error: { code: 'BULKHEAD_FULL' } });
        work.finishAll();
        await commit.reaches(2);
        expect(status('desk')).toMatchObject({ active: 2, queued: 3 });
        commit.finishAll();
        expect(await Promise.all(calls)).toEqual(texts.map((text) => ({ text })));
        expect([connections.peak, status('desk').totals.admitted]).toEqual([2, 5]);
        await until('desk', { active: 0 });
      },
    );

    testOnlyIf(wire.seesCallerLeave)('keeps the slot of from(promise) when its caller leaves', async () => {
      const work = new Work();
      let given: AbortSignal | undefined;
      @wire.host()
      class Desk {
        @wire.handler('work')
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 1 })
        work(@wire.payload() note: Note, @BulkheadSignal() signal: AbortSignal) {
          given = signal;
          return from(work.run(note));
        }
      }
      const { call, until, status } = await wire.start(Desk);
      const leaver = call('work', 'a');
      await work.reaches(1);
      leaver.leave();
      await eventually(() => expect(given?.aborted).toBe(true));
      await sleep(30);
      expect(status('desk').active).toBe(1);
      work.finishAll();
      await until('desk', { active: 0 });
    });
  });
}
