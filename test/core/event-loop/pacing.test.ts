import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import type { CallOptions, Compartment, CompartmentOptions } from 'nestjs-bulkhead';
import { describe, expect, test, vi } from 'vitest';
import {
  buildCall,
  certainRefusal,
  Job,
  refuseUnread,
  take,
  watchServer,
} from '../../../lib/core/extension.js';
import { eventsOf, useLog } from '../support.js';
import { loop, useSimulatedLoop, type Traffic } from './simulated-loop.js';

vi.mock('../../../lib/core/event-loop/thread-times.js', () => ({
  idleMs: () => loop.idleMs,
  descheduledMs: () => loop.descheduledMs,
  real: {
    now: () => loop.time,
    setTimeout: (run: () => void, ms: number) => setTimeout(run, ms),
    clearTimeout: (timer: NodeJS.Timeout) => clearTimeout(timer),
    setImmediate: (run: () => void) => setImmediate(run),
  },
  FullCollections: class {
    msBetween = (from: number, to: number) => loop.collectedMs(from, to);
    stop() {}
  },
}));
vi.setConfig({ testTimeout: 60_000 });
useSimulatedLoop();
const log = useLog();

const ONSET_MS = 1500;
const MEASURED_MS = 2000;

function setUp<Name extends string>(compartments: Record<Name, CompartmentOptions>, maxWaitDuration = 0) {
  const defaults = { maxConcurrentCalls: 200, maxWaitDuration };
  const registry = loop.registry({ defaults, compartments: { ...compartments, cheap: {} } });
  const all = Object.fromEntries(registry.names.map((name) => [name, registry.get(name)]));
  return { registry, ...(all as Record<Name | 'cheap', Compartment>) };
}

const offer = (compartment: Compartment, perSecond: number, ms: number, options?: CallOptions) =>
  loop.offer(perSecond, ONSET_MS + MEASURED_MS, () => compartment.execute(() => loop.burn(ms), options));

/** Runs past the onset, and counts these afresh. */
async function measure(...traffic: Traffic[]) {
  await loop.run(ONSET_MS);
  for (const each of traffic) each.forget();
  await loop.run(MEASURED_MS);
}

async function request({ node }: Compartment, ms: number) {
  const permit = await take(node, buildCall(node, undefined, { isRequest: true }), serve, false);
  function serve(taken) {
    taken.enclose(() => loop.burn(ms));
    taken.release();
  }
  if (permit instanceof Error) throw permit;
  if (permit !== undefined) serve(permit);
}

const coreOf = ({ served }: Traffic, ms: number) => (served.length * ms) / MEASURED_MS;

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

  test.each([
    [100, 5],
    [300, 5],
    [25, 60],
  ])('for a burst of %i requests of %i ms, which leaves a cheap compartment fast', async (count, ms) => {
    const { heavy, cheap } = setUp({ heavy: { maxConcurrentCalls: 10 } });
    const burst = loop.offer(count * 2, 500, () => request(heavy, ms));
    await loop.run(1000);
    const light = offer(cheap, 100, 0.2);
    await measure();
    expect([burst.refused, heavy.status().totals.admitted]).toEqual([{}, burst.served.length]);
    expect(burst.served.length).toBeGreaterThan(count * 0.7);
    expect(light.p99()).toBeLessThan(30 + ms);
  });

  test('for a lone route that nearly fills the loop', async () => {
    const { lone } = setUp({ lone: {} });
    const traffic = loop.offer(85, 30_000, () => request(lone, 10));
    await loop.run(30_000);
    expect(traffic.refused).toEqual({});
  });

  test.each([
    [1, 1500, 3],
    [1, 30_000, 0.1],
    [1, 5, 1500],
    [10, 800, 10],
    [10, 40, 300],
  ])('for a job of %i workers with %i items of %i ms', async (workers, items, ms) => {
    const { job } = setUp({ job: { maxConcurrentCalls: 10 } });
    let left = items;
    const work = async () => {
      while (left-- > 0) await job.execute(async () => (await Promise.resolve(), loop.burn(ms)));
    };
    const done = Promise.allSettled(Array.from({ length: workers }, work));
    await loop.run(items * ms * 1.5);
    await done;
    expect(job.status().totals).toMatchObject({ admitted: items, rejected: 0 });
  });

  test('for short calls beside and after one very long call of their compartment', async () => {
    const { exports } = setUp({ exports: {} }, 250);
    const exportFor = (steps: number) =>
      exports.execute(async () => {
        while (steps-- > 0) await loop.sleep(1).then(() => loop.burn(50));
      });
    const short = loop.offer(10, 15_000, () => request(exports, 2));
    void exportFor(10).then(() => exportFor(160));
    await loop.run(10_000);
    expect(short.refused).toEqual({});
    short.forget();
    await loop.run(5000);
    expect([short.refused, short.p99() < 10]).toEqual([{}, true]);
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

test('requests that keep a queue standing are left to maxWaitDuration, and a later burst is not', async () => {
  const { heavy } = setUp({ heavy: {} }, 100);
  const flood = loop.offer(215, 8000, () => request(heavy, 5));
  await loop.run(6000);
  flood.forget();
  await loop.run(4000);
  expect(flood.refused['event-loop-busy']).toBeGreaterThan(0);
  expect(flood.p99()).toBeLessThan(150);

  const burst = loop.offer(600, 400, () => request(heavy, 5));
  await loop.run(3000);
  expect([burst.refused, burst.served.length > 200]).toEqual([{}, true]);
});

test('clients that retry at once wait their turn, and do not fill the loop with refusals', async () => {
  const { heavy, cheap } = setUp({ heavy: { maxConcurrentCalls: 100 } }, 250);
  const flood = loop.retry(150, () => heavy.execute(() => loop.burn(5)));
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
    const looks = [];
    while (looks.length < 50) {
      await loop.run(100);
      looks.push(monitor.isMeasuring);
      expect(registry.eventLoopStatus()!.unattributed).toBeLessThan(0.2);
    }
    expect(looks.filter(Boolean).length).toBeGreaterThan(0);
    expect(looks.filter(Boolean).length).toBeLessThan(10);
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
    const looks = [];
    while (looks.length < 80) {
      await loop.run(50);
      looks.push(cheap.node.context.loop!.isMeasuring);
    }
    expect(looks.filter(Boolean).length).toBeGreaterThan(0);
    expect(looks.filter(Boolean).length).toBeLessThan(6);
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
