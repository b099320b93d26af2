import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import type { Compartment } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import {
  buildCall,
  certainRefusal,
  Job,
  refuseUnread,
  take,
  watchServer,
} from '../../../lib/core/extension.js';
import { useLog } from '../support.js';
import { loop, useSimulatedLoop } from './simulated-loop.js';
import { coreOf, measure, MEASURED_MS, offer, ONSET_MS, request, setUp } from './traffic.js';

useSimulatedLoop();
const log = useLog();

describe.each([0, 250])('a flood, with maxWaitDuration %i', (wait) => {
  test.each([
    ['at once', () => loop.burn(5)],
    ['after an await', () => loop.sleep(30).then(() => loop.burn(5))],
    ['after a long wait', () => loop.sleep(300).then(() => loop.burn(5))],
    ['in a timer that nobody awaits', () => void setTimeout(() => loop.burn(5), 5)],
  ])('that burns %s is paced, and a cheap compartment stays fast', async (_, work) => {
    const { heavy, cheap, registry } = setUp({ heavy: {} }, wait);
    const flood = loop.offer(600, 3000 + ONSET_MS + MEASURED_MS, () => heavy.execute(work));
    await loop.run(3000);
    const light = offer(cheap, 100, 0.2);
    await measure(flood);
    expect(light.refused).toEqual({});
    expect(light.p99()).toBeLessThan(30);
    expect(coreOf(flood, 5)).toBeGreaterThan(0.75);
    expect(Object.keys(flood.refused)).toEqual(['event-loop-busy']);
    const { state, cpu } = heavy.status();
    expect({ state, ...cpu }).toEqual({
      state: 'saturated',
      paced: true,
      msPerCall: expect.closeTo(5, 0),
      utilization: expect.closeTo(0.85, 0.5),
    });
    expect(cheap.status().cpu).toMatchObject({ paced: false, msPerCall: expect.closeTo(0.2) });
    expect(registry.eventLoopStatus()!.unattributed).toBeLessThan(0.1);

    await loop.run(1000);
    expect(heavy.status().cpu!.paced).toBe(false);
  });

  test.each([1, 3])('of two compartments shares the CPU by share, here 1 to %i', async (share) => {
    const { small, large, cheap } = setUp({ small: {}, large: { share } }, wait);
    const [a, b, light] = [offer(small, 900, 2), offer(large, 200, 10), offer(cheap, 100, 0.2)];
    await measure(a, b, light);
    expect(coreOf(b, 10) / coreOf(a, 2) / share).toBeCloseTo(1, 0.6);
    expect(coreOf(a, 2) + coreOf(b, 10)).toBeGreaterThan(0.7);
    expect(light.p99()).toBeLessThan(30);
  });

  test('leaves a quiet tenant served, and gives loud ones equal CPU', async () => {
    const { heavy } = setUp({ heavy: {} }, wait);
    const loudest = offer(heavy, 600, 5, { partition: 'loudest' });
    const loud = offer(heavy, 100, 10, { partition: 'loud' });
    const quiet = offer(heavy, 10, 5, { partition: 'quiet' });
    await measure(loudest, loud, quiet);
    expect(quiet.refused).toEqual({});
    expect(quiet.p99()).toBeLessThan(50);
    expect(coreOf(loudest, 5) / coreOf(loud, 10)).toBeCloseTo(1, 0.3);
  });

  test('through a shared provider is charged to it, and leaves its quiet caller served', async () => {
    const { provider, loud, quiet } = setUp({ provider: {}, loud: {}, quiet: {} }, wait);
    const through = (caller: Compartment, perSecond: number) =>
      loop.offer(perSecond, 4000, () => caller.execute(() => provider.execute(() => loop.burn(5))));
    const [flood, few] = [through(loud, 600), through(quiet, 10)];
    await measure(flood, few);
    expect([provider, loud, quiet].map((each) => each.status().cpu!.paced)).toEqual([true, false, false]);
    expect(few.refused).toEqual({});
    expect(few.p99()).toBeLessThan(50);
  });

  test('holds back no child, sibling, critical or reentrant call', async () => {
    const { heavy, child, sibling } = setUp(
      {
        top: {},
        heavy: { parent: 'top', reentrant: true },
        child: { parent: 'heavy' },
        sibling: { parent: 'top' },
      },
      wait,
    );
    const inner: string[] = [];
    const work = () => heavy.execute(() => loop.burn(5)).catch(({ reason }) => inner.push(reason));
    loop.offer(600, 4000, () => heavy.execute(work));
    const others = [
      offer(child, 50, 0.2),
      offer(sibling, 50, 0.2),
      offer(heavy, 20, 5, { priority: 'critical' }),
    ];
    await measure(...others);
    expect(heavy.status().cpu!.paced).toBe(true);
    expect([inner, ...others.map(({ refused }) => refused)]).toEqual([[], {}, {}, {}]);
    expect(Math.max(...others.map((each) => each.p99()))).toBeLessThan(30);
  });

  test('does not hold back a compartment that uses less than its part', async () => {
    const { heavy, steady } = setUp({ heavy: {}, steady: {} }, wait);
    const [flood, under] = [offer(heavy, 600, 5), offer(steady, 70, 5)];
    await measure(flood);
    expect(under.refused).toEqual({});
    expect(steady.status().cpu!.paced).toBe(false);
  });
});

test.for([1, 2, 3, 4, 5, 6, 7, 8])(
  'a flood that burns after its calls have ended never stalls the loop again, with seed %i',
  async (seed) => {
    loop.seed = seed * 7919;
    const { heavy, cheap } = setUp({ heavy: {} }, 250);
    loop.offer(600, 4500, () => heavy.execute(() => void setTimeout(() => loop.burn(5), 5)));
    const light = loop.offer(100, 4500, () => cheap.execute(() => loop.burn(0.2)));
    await loop.run(2500);
    light.forget();
    await loop.run(2000);
    expect(light.served.length).toBeGreaterThan(150);
    expect(Math.max(...light.served)).toBeLessThan(100);
  },
);

describe('nothing is refused', () => {
  test.each([5, 15, 60])('for a lone compartment at half a core, in calls of %i ms', async (ms) => {
    const { lone } = setUp({ lone: {} });
    const traffic = loop.offer(500 / ms, 30_000, () => lone.execute(() => loop.burn(ms)));
    await loop.run(30_000);
    expect(traffic.refused).toEqual({});
  });

  test('beside a busy timer that no compartment owns, even one that makes calls', async () => {
    const { half, io, cheap, registry } = setUp({ half: {}, io: {} });
    loop.every(1, () => void cheap.execute(() => {}).then(() => loop.burn(40)));
    const all = [
      offer(half, 90, 5),
      offer(cheap, 100, 0.2),
      loop.offer(500, 3500, () => io.execute(() => loop.sleep(50))),
    ];
    await measure();
    expect(all.map(({ refused }) => refused)).toEqual([{}, {}, {}]);
    expect(registry.eventLoopStatus()).toMatchObject({
      utilization: expect.closeTo(1, 1),
      unattributed: expect.closeTo(0.5, 0.5),
    });
    expect(registry.eventLoopStatus()!.delayMs).toBeGreaterThan(20);
  });

  test('for a compartment that waits for I/O, in whose calls the process loses its CPU', async () => {
    const { io } = setUp({ io: {} });
    loop.every(120, () => loop.burn(30));
    const write = () => (loop.burn(1.5), (loop.descheduledMs += 1.3));
    const traffic = loop.offer(600, 3500, () => io.execute(() => loop.sleep(50).then(write)));
    await measure();
    expect([traffic.refused, io.status().cpu!.msPerCall]).toEqual([{}, expect.closeTo(0.2, 1)]);
  });

  test('for one call at a time, when timers are late only because the process waits for a CPU', async () => {
    const { lone } = setUp({ lone: {} });
    const work = () => (loop.burn(42), (loop.descheduledMs += 40));
    const refused: unknown[] = [];
    const next = () =>
      void lone
        .execute(work)
        .catch((error) => refused.push(error))
        .then(() => setImmediate(next));
    next();
    await loop.run(4000);
    expect([refused.length, lone.status().cpu!.paced]).toEqual([0, false]);
  });

  test('for an interval that a call once started', async () => {
    const { cheap } = setUp({});
    loop.every(50, () => loop.burn(45));
    const light = loop.offer(100, 8000, () => cheap.execute(() => {}));
    await loop.run(1000);
    await cheap.execute(() => loop.every(1, () => loop.burn(40)));
    await loop.run(3000);
    light.forget();
    await loop.run(2000);
    expect([light.refused, cheap.status().cpu!.utilization]).toEqual([{}, expect.closeTo(0, 1)]);
  });

  test('in observe mode, which counts what pacing would refuse', async () => {
    const { heavy } = setUp({ heavy: { mode: 'observe' } });
    const flood = offer(heavy, 250, 5);
    await measure();
    expect(flood.refused).toEqual({});
    expect(heavy.status().wouldReject).toBeGreaterThan(50);
  });
});

test('a flood is paced in a process that gets only half of a core', async () => {
  const { heavy, cheap } = setUp({ heavy: {} });
  const work = () => (loop.burn(8), (loop.descheduledMs += 4));
  const flood = loop.offer(400, 2000 + ONSET_MS + MEASURED_MS, () => heavy.execute(work));
  await loop.run(2000);
  const light = offer(cheap, 100, 0.2);
  await measure(flood);
  expect(light.p99()).toBeLessThan(30);
  expect(coreOf(flood, 8)).toBeGreaterThan(0.7);
  expect(heavy.status().cpu).toMatchObject({ paced: true, msPerCall: expect.closeTo(4, 0) });
});

test('clients that retry at once wait their turn, and do not fill the loop with refusals', async () => {
  const { heavy, cheap } = setUp({ heavy: {} }, 250);
  const flood = loop.retry(150, () => request(heavy, 5));
  await loop.run(8000);
  const light = offer(cheap, 100, 0.2);
  await measure(flood, light);
  expect(flood.refused['event-loop-busy']).toBeLessThan((150 * MEASURED_MS) / 250);
  expect(coreOf(flood, 5)).toBeGreaterThan(0.7);
  expect(light.p99()).toBeLessThan(30);
});

test('a flood that cannot be served in time leaves room in the queue for a quiet tenant', async () => {
  const { heavy } = setUp({ heavy: { maxQueuedCalls: 100 } }, 250);
  offer(heavy, 1000, 5, { partition: 'loud' });
  await loop.run(2500);
  const burst = Array.from({ length: 35 }, () =>
    heavy.execute(() => (loop.burn(2), 'served'), { partition: 'quiet' }).catch(({ reason }) => reason),
  );
  await loop.run(500);
  expect(new Set(await Promise.all(burst))).toEqual(new Set(['served']));
});

test('calls that turn slow for a moment do not add up in one turn of the loop', async () => {
  const { heavy, cheap } = setUp({ heavy: {} }, 250);
  const work = () => loop.burn(loop.time % 700 < 100 ? 20 : 5);
  const flood = loop.offer(600, ONSET_MS + MEASURED_MS, () => heavy.execute(work));
  const light = offer(cheap, 100, 0.2);
  await measure(flood, light);
  expect(light.p99()).toBeLessThan(30);
});

test('a calm loop is not measured', async () => {
  const { cheap } = setUp({});
  loop.burn(500);
  offer(cheap, 500, 1);
  await measure();
  expect([cheap.status().cpu, log]).toEqual([undefined, []]);
});

describe('a loop that is full of requests too cheap to pace', () => {
  async function fill() {
    const { cheap, ...rest } = setUp({ heavy: {} });
    const traffic = loop.retry(120, () => request(cheap, 0.5));
    await loop.run(1500);
    expect(cheap.status().cpu).toMatchObject({ paced: false });
    return { ...rest, traffic, monitor: cheap.node.context.loop! };
  }

  test('is measured only now and then, and its time still has an owner', async () => {
    const { registry, traffic, monitor } = await fill();
    const measured = await loop.countWhen(50, 100, () => {
      expect(registry.eventLoopStatus()!.unattributed).toBeLessThan(0.2);
      return monitor.isMeasuring;
    });
    expect(measured).toBeGreaterThan(0);
    expect(measured).toBeLessThan(10);
    expect(traffic.refused).toEqual({});
  });

  test('still has a flood of heavy calls paced without delay', async () => {
    const { heavy, monitor } = await fill();
    expect(monitor.isMeasuring).toBe(false);
    const flood = offer(heavy, 600, 5);
    while (flood.refused['event-loop-busy'] === undefined && loop.time < 5000) await loop.run(10);
    expect(flood.served.length * 5).toBeLessThan(1000);
  });
});

test('a backlog of jobs is paced and never shed, and leaves room for requests', async () => {
  const { heavy, cheap } = setUp({ heavy: { maxConcurrentCalls: 5 } });
  const ran: number[] = [];
  for (let id = 0; id < 800; id++)
    void new Job().run(() =>
      heavy.execute(async () => (await Promise.resolve(), loop.burn(5), ran.push(id))),
    );
  const [light, requests] = [offer(cheap, 100, 0.2), offer(heavy, 10, 5)];
  await measure(light, requests);
  expect([light.refused, requests.refused]).toEqual([{}, {}]);
  expect(light.p99()).toBeLessThan(30);
  await loop.run(2000);
  expect(ran).toEqual(Array.from({ length: 800 }, (_, id) => id));
});

test('compartments of two registries share one loop', async () => {
  const [a, b] = [setUp({ heavy: {} }), setUp({ heavy: {} })].map(({ heavy }) => offer(heavy, 400, 5));
  await measure(a!, b!);
  expect([coreOf(a!, 5), coreOf(b!, 5)]).toEqual([expect.closeTo(0.45, 0.8), expect.closeTo(0.45, 0.8)]);
});

test('the advice says that a paced compartment is bound by CPU', async () => {
  const { heavy, io } = setUp({ heavy: {}, io: {} });
  loop.offer(100, 11_000, () => heavy.execute(() => loop.burn(20)));
  loop.offer(20, 11_000, () => io.execute(() => loop.sleep(50).then(() => loop.burn(2))));
  await loop.run(11_000);
  expect([heavy, io].map((each) => each.status().advice!.cpuBound)).toEqual([true, undefined]);
});

test('a paced request that would wait too long is known before its body is read, unless it may be classified', async () => {
  const { heavy } = setUp({ heavy: {} }, 100);
  let classified = 0;
  const flood = loop.offer(600, 4000, async () => {
    if (certainRefusal(heavy, true)) classified++;
    const reason = certainRefusal(heavy, false);
    if (reason !== undefined) throw { reason: `early ${refuseUnread(heavy, reason).reason}` };
    const permit = await take(heavy.node, buildCall(heavy.node, undefined, { isRequest: true }));
    if (permit instanceof Error) throw permit;
    permit.enclose(() => loop.burn(5));
    permit.release();
  });
  await measure(flood);
  const { 'early event-loop-busy': early = 0, 'event-loop-busy': late = 0 } = flood.refused;
  expect([classified, heavy.status().cpu!.paced]).toEqual([0, true]);
  expect(late).toBeLessThan(early / 10);
  expect(coreOf(flood, 5)).toBeGreaterThan(0.75);
});

test.each([0, 250])(
  'bodies that are slow to arrive and to parse are paced unread, with maxWaitDuration %i',
  async (wait) => {
    const { heavy, cheap, registry } = setUp({ heavy: {} }, wait);
    const server = new EventEmitter();
    watchServer(registry, server);
    const handle = async () => {
      const reason = certainRefusal(heavy, false);
      if (reason !== undefined) throw refuseUnread(heavy, reason);
      await loop.sleep(20);
      loop.burn(10);
      const permit = await take(heavy.node, buildCall(heavy.node, undefined, { isRequest: true }));
      permit.enclose(() => permit.release());
    };
    const flood = loop.offer(300, 6000, () =>
      new AsyncResource('Request').runInAsyncScope(() => {
        const response = new EventEmitter();
        server.emit('request', {}, response);
        return handle().finally(() => response.emit('close'));
      }),
    );
    await loop.run(2500);
    const light = offer(cheap, 100, 0.2);
    await measure(flood);
    expect(light.p99()).toBeLessThan(30);
    expect(coreOf(flood, 10)).toBeGreaterThan(0.7);
  },
);
