import { EventEmitter } from 'node:events';
import type { Compartment } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { watchServer } from '../../../lib/core/extension.js';
import { eventsOf, useLog } from '../support.js';
import { loop, useSimulatedLoop } from './simulated-loop.js';
import { setUp } from './traffic.js';

useSimulatedLoop();
const log = useLog();

describe('a block of over 100 ms', () => {
  async function blocksAfter(block: (heavy: Compartment) => unknown) {
    const { heavy, cheap, registry } = setUp({ heavy: {} });
    const events = eventsOf(registry);
    await cheap.execute(() => {});
    for (const pauseMs of [20_000, 200]) {
      await block(heavy);
      await loop.run(pauseMs);
    }
    return events.filter(({ type }) => type === 'event-loop-blocked');
  }

  test('is named when it recurs', async () => {
    const events = await blocksAfter((heavy) =>
      heavy.execute(async () => (await Promise.resolve(), loop.burn(150))),
    );
    expect(events).toEqual([{ type: 'event-loop-blocked', compartment: 'heavy', blockedMs: 150 }]);
    expect(log.at(-1)).toMatch(/'heavy' blocked the event loop.*workers.*150 ms/);
  });

  test('is logged once, as its own, when the call makes another after it', async () => {
    const inner = () => loop.registries[0]!.get('cheap').execute(() => {});
    await blocksAfter((heavy) => heavy.execute(() => (loop.burn(150), inner())));
    expect(log.slice(1)).toEqual([expect.stringMatching(/'heavy' blocked/)]);
  });

  test('leaves a busy loop with very many promises mostly unmeasured', async () => {
    const { heavy, cheap } = setUp({ heavy: {} });
    await cheap.execute(() => {});
    await heavy.execute(() => loop.burn(150));
    const chain = async () => {
      for (let link = 0; link < 300; link++) await Promise.resolve();
      loop.burn(2);
    };
    loop.retry(1, () => cheap.execute(chain));
    await loop.run(1500);
    const measured = await loop.countWhen(80, 50, () => cheap.node.context.loop!.isMeasuring);
    expect(measured).toBeGreaterThan(0);
    expect(measured).toBeLessThan(6);
  });

  test('is only logged when nobody owns it', async () => {
    expect(await blocksAfter(() => loop.burn(150))).toEqual([]);
    expect(log.at(-1)).toMatch(/no compartment owns/);
  });

  test('is nobody’s fault when the process had no CPU', async () => {
    const pause = () => (loop.burn(150), (loop.descheduledMs += 148));
    expect([await blocksAfter((heavy) => heavy.execute(pause)), log]).toEqual([[], []]);
  });

  test('is not the fault of the call that a full garbage collection interrupts', async () => {
    const inner = () => loop.registries[0]!.get('cheap').execute(() => {});
    const collect = () => (loop.burn(30), loop.collect(150), inner());
    expect(await blocksAfter((heavy) => heavy.execute(collect))).toEqual([]);
    expect(log[0]).toMatch(/garbage collection.*180 ms/);
    await loop.run(1500);
    expect(loop.registries[0]!.get('heavy').node.context.loop!.isMeasuring).toBe(false);
  });

  test('is named when the call takes that long beside a collection', async () => {
    const events = await blocksAfter((heavy) => heavy.execute(() => (loop.burn(120), loop.collect(150))));
    expect(events).toEqual([{ type: 'event-loop-blocked', compartment: 'heavy', blockedMs: 270 }]);
  });

  test('is not a long turn in which many short calls end', async () => {
    const { heavy } = setUp({ heavy: {} });
    for (let count = 0; count < 40; count++)
      void heavy.execute(() => loop.sleep(10).then(() => loop.burn(5)));
    await loop.run(500);
    expect(log).toEqual([]);
  });

  test('is not a long turn of short refusals', async () => {
    const refuseMany = (heavy: Compartment) => {
      heavy.pause('1h');
      for (let count = 0; count < 2000; count++) {
        heavy.execute(() => {}).catch(() => {});
        loop.burn(0.1);
      }
    };
    await blocksAfter(refuseMany);
    expect(log.join()).not.toMatch(/blocked/);
  });

  test('is not a long turn of short requests that no compartment guards', async () => {
    const server = new EventEmitter();
    await blocksAfter(() => {
      watchServer(loop.registries[0]!, server);
      for (let count = 0; count < 2000; count++) {
        server.emit('request', {}, new EventEmitter());
        loop.burn(0.1);
      }
    });
    expect(log).toEqual([]);
  });
});
