import { Injectable } from '@nestjs/common';
import { CommandBus, CommandHandler, CqrsModule, EventBus, ofType, Saga } from '@nestjs/cqrs';
import { Bulkhead } from 'nestjs-bulkhead';
import { map, type Observable } from 'rxjs';
import { expect, test } from 'vitest';
import { range, Tally } from '../nest/jobs/support.js';
import { eventually, startApp } from '../support/nest.js';

test("a saga's commands wait, and a caller's command is refused", async () => {
  const tally = new Tally();
  class Placed {}
  class Ship {}
  @CommandHandler(Ship)
  class Shipper {
    @Bulkhead({ maxConcurrentCalls: 2 })
    async execute() {
      await tally.run();
    }
  }
  @Injectable()
  class Sagas {
    @Saga()
    ship = (events: Observable<any>) =>
      events.pipe(
        ofType(Placed),
        map(() => new Ship()),
      );
  }
  const { app } = await startApp({ imports: [CqrsModule.forRoot()], providers: [Shipper, Sagas] });
  for (const _ of range(20)) app.get(EventBus).publish(new Placed());
  await eventually(() => expect([tally.ids.length, tally.peak]).toEqual([20, 2]));
  const direct = await Promise.allSettled(range(3).map(() => app.get(CommandBus).execute(new Ship())));
  expect(direct.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected']);
});
