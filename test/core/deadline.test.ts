import { BulkheadConfigError, BulkheadRegistry, type CallOptions, type Compartment } from 'nestjs-bulkhead';
import { defer, firstValueFrom, from, lastValueFrom, toArray } from 'rxjs';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Job, type ActivePermit } from '../../lib/core/extension.js';
import { deferred, settle } from '../support/async.js';
import { advance, attempt, compartmentWith, eventsOf, family, hold, states, useLog } from './support.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] }));
afterEach(() => (vi.useRealTimers(), settle()));
const log = useLog();

const LATE = 'deadline-exceeded';
const ONE = { maxConcurrentCalls: 1, maxWaitDuration: '1h' };
const after = (ms: number) => ({ deadline: Date.now() + ms });
const tenantIn = (compartment: Compartment, options?: CallOptions) =>
  compartment.execute((permit) => {
    const { partition, plan, priorityIndex } = (permit as ActivePermit).call;
    return [partition, plan, priorityIndex];
  }, options);

describe('a deadline', () => {
  test('that has passed refuses the call although there is room, and does not saturate', async () => {
    const c = compartmentWith(ONE);
    const late = hold(c, { deadline: new Date(Date.now() - 1) });
    expect(await states(late)).toEqual([LATE]);
    expect(late.error.getStatus()).toBe(504);
    expect(c.tryAcquire(after(0))).toBeUndefined();
    await expect(c.acquire(after(-5))).rejects.toMatchObject({ reason: LATE });
    expect(c.status()).toMatchObject({
      state: 'available',
      rejectedBy: { [LATE]: 3 },
      totals: { admitted: 0 },
    });
    expect(await Promise.all([Infinity, null].map((deadline) => attempt(c, { deadline })))).toEqual([
      'admitted',
      'admitted',
    ]);
  });

  test('ends a wait, and never lengthens one', async () => {
    const c = compartmentWith({ ...ONE, maxWaitDuration: 100 });
    hold(c);
    const calls = [hold(c, after(500)), hold(c, after(40))];
    await advance(39);
    // One for the queue, and one for the only deadline that can end a wait.
    expect([await states(calls), vi.getTimerCount()]).toEqual([['waiting', 'waiting'], 2]);
    await advance(1);
    expect(await states(calls)).toEqual(['waiting', LATE]);
    expect([calls[1]!.error.waitedMs, c.status().queued]).toEqual([40, 1]);
    await advance(60);
    expect([await states(calls), vi.getTimerCount()]).toEqual([['full', LATE], 0]);
  });

  test('is kept when the work of an earlier waiter runs past it, and the quota is given back', async () => {
    const c = compartmentWith({ ...ONE, maxConcurrentCalls: 2, quota: { tokens: 10, per: '1000h' } });
    const first = hold(c, { weight: 2 });
    const clock = performance.now.bind(performance);
    const slow = hold(c, {}, () => vi.spyOn(performance, 'now').mockImplementation(() => clock() + 60));
    const calls = [hold(c, after(50)), hold(c, after(50)), hold(c, after(70))];
    await first.finish();
    expect(await states(slow, calls)).toEqual(['running', LATE, LATE, 'running']);
    expect(c.status()).toMatchObject({ active: 2, quotaAvailable: 7, rejectedBy: { [LATE]: 2 } });
  });

  test('more than 25 days away neither fires early nor is forgotten', async () => {
    const c = compartmentWith();
    const { signal } = await c.acquire(after(3 * 2 ** 30));
    await advance(3 * 2 ** 30 - 10);
    expect(signal.aborted).toBe(false);
    await advance(20);
    expect(signal.aborted).toBe(true);
  });

  test('only aborts the signal of a running call, which keeps its slot and its result', async () => {
    const c = compartmentWith();
    const [read, unread] = [hold(c, after(50)), hold(c, after(50))];
    const { signal } = read.permit;
    await advance(50);
    expect([signal.reason.name, unread.permit.signal.aborted]).toEqual(['TimeoutError', true]);
    expect([await states(read, unread), c.status().active]).toEqual([['running', 'running'], 2]);
    await read.finish();
    expect(read.state).toBe('done');
  });

  test('leaves no timer, and aborts nothing, after the call', async () => {
    const call = hold(compartmentWith(), after(50));
    const { signal } = call.permit;
    await call.finish();
    expect(vi.getTimerCount()).toBe(0);
    await advance(60);
    expect(signal.aborted).toBe(false);
  });

  test('is no failure, for the call or the one around it, but a real error after it is', async () => {
    const circuitBreaker = { minimumNumberOfCalls: 1 };
    const { outer, inner } = family({ outer: { circuitBreaker }, inner: { circuitBreaker } });
    const aborted = ({ signal }: { signal: AbortSignal }) =>
      new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    const ended = outer.execute(() => inner.execute(aborted), after(50)).catch(({ name }) => name);
    await advance(50);
    expect([await ended, outer.status().circuit, inner.status().circuit]).toEqual([
      'TimeoutError',
      'closed',
      'closed',
    ]);
    const broken = hold(inner, after(50));
    await advance(50);
    await broken.throw();
    expect(inner.status().circuit).toBe('open');
  });

  test("drops a job's call and an item of map, which otherwise wait for ever", async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1 });
    const running = hold(c);
    const job = new Job().run(() => hold(c, after(50)));
    const refused: unknown[] = [];
    const results = c.map([50, 500], (ms) => ms, {
      classify: after,
      onRejected: (ms, { reason }) => refused.push([ms, reason]),
    });
    const first = results.next();
    await advance(50);
    await settle();
    await running.finish();
    expect([job.state, refused, (await first).value, log]).toEqual([LATE, [[50, LATE]], 500, []]);
    const late = c.map(from([-1, 500]), (ms) => ms, { classify: after, onRejected: () => {} });
    expect(await lastValueFrom(late.pipe(toArray()))).toEqual([500]);
  });

  test('is only counted in observe mode, and ignored by a disabled registry', async () => {
    const { registry, c } = family({ c: { ...ONE, mode: 'observe' } });
    const events = eventsOf(registry);
    const calls = [hold(c, after(-1)), hold(c, after(20)), hold(c, after(50))];
    await calls[2]!.finish();
    await advance(50);
    expect([await states(calls), calls[1]!.permit.signal.aborted]).toEqual([
      ['running', 'running', 'done'],
      false,
    ]);
    expect(events.filter(({ type }) => type === 'would-reject')).toMatchObject([
      { reason: LATE },
      { reason: LATE },
    ]);
    expect(await attempt(new BulkheadRegistry({ enabled: false }).create('c'), after(-1))).toBe('admitted');
  });

  test.each([{ deadline: '5s' }, { deadline: NaN }, { deadline: new Date('never') }, { plan: {} }])(
    'or a plan such as %o is an error',
    async (options) => {
      await expect(compartmentWith().execute(() => {}, options as never)).rejects.toThrow(
        BulkheadConfigError,
      );
    },
  );

  test.each([5000, 1_700_000_000])('of %d, a duration or seconds, is explained', async (deadline) => {
    expect(await attempt(compartmentWith(), { deadline })).toBe(LATE);
    expect(log).toEqual([expect.stringContaining('Date.now() + 5000')]);
  });
});

describe('an inner call', () => {
  test.each([
    [50, undefined, 50],
    [50, 80, 50],
    [80, 50, 50],
  ])('of one with %d ms, given %s ms itself, waits %d ms', async (outerMs, innerMs, waitedMs) => {
    const { outer, middle, inner } = family({ outer: {}, middle: {}, inner: ONE });
    hold(inner);
    const call = () => inner.execute(() => {}, innerMs === undefined ? {} : after(innerMs));
    const ended = outer.execute(() => middle.execute(call), after(outerMs)).catch((error) => error);
    await advance(100);
    expect(await ended).toMatchObject({ reason: LATE, compartment: 'inner', waitedMs });
  });

  test('that passes on the signal of the outer call is refused, not cancelled', async () => {
    const { outer, inner } = family({ outer: {}, inner: ONE });
    hold(inner);
    const twice = async ({ signal }: { signal: AbortSignal }) => [
      await attempt(inner, { signal }),
      await attempt(inner, { signal }),
    ];
    const ended = outer.execute(twice, after(50));
    await advance(50);
    expect(await ended).toEqual([LATE, LATE]);
  });

  test('with inherit: false, and the calls inside it, run after the deadline', async () => {
    const { outer, ledger, db } = family({ outer: {}, ledger: { inherit: false }, db: {} });
    const ended = outer.execute(async () => {
      await advance(60);
      return [
        await attempt(db),
        await attempt(db, { inherit: false }),
        await ledger.execute(() => attempt(db)),
      ];
    }, after(50));
    expect(await ended).toEqual([LATE, 'admitted', 'admitted']);
  });

  test('is free of the deadline once the outer call has ended, whether it runs, waits or is made later', async () => {
    const { outer, inner } = family({ outer: {}, inner: ONE });
    const later = deferred();
    const left = await outer.execute(
      () => ({
        calls: [hold(inner), hold(inner), hold(inner, after(80))],
        late: later.promise.then(() => attempt(outer)),
      }),
      after(50),
    );
    const { signal } = left.calls[0]!.permit;
    await advance(70);
    later.resolve();
    expect([await states(left.calls), signal.aborted]).toEqual([['running', 'waiting', 'waiting'], false]);
    expect(await left.late).toBe('admitted');
    await advance(10);
    expect(await states(left.calls)).toEqual(['running', 'waiting', LATE]);
  });

  test('that is made after a late outer call has ended has no deadline', async () => {
    const { outer, inner } = family({ outer: {}, inner: {} });
    const later = deferred();
    let late: Promise<string> | undefined;
    await outer.execute(() => ((late = later.promise.then(() => attempt(inner))), advance(60)), after(50));
    later.resolve();
    expect(await late).toBe('admitted');
  });

  test.each(['runNested', 'runDetached'] as const)('in an event (%s) takes no deadline', async (start) => {
    const { outer, inner } = family({ outer: {}, inner: {} });
    const emit = async () => (await advance(60), new Job()[start](() => tenantIn(inner)));
    expect(await outer.execute(emit, { partition: 'a', plan: 'pro', ...after(50) })).toEqual(['a', 'pro', 1]);
  });

  test.each<[CallOptions, unknown[]]>([
    [{}, ['a', 'pro']],
    [{ partition: 'a' }, ['a', 'pro']],
    [{ partition: 'b' }, ['b', undefined]],
    [{ plan: 'free' }, ['a', 'free']],
    [{ inherit: false }, [undefined, undefined]],
  ])('with %j has the tenant and plan %j, and passes them on', async (options, expected) => {
    const { c } = family({ c: {} });
    const both = () => Promise.all([tenantIn(c, options), c.execute(() => tenantIn(c), options)]);
    expect(await c.execute(both, { partition: 'a', plan: 'pro' })).toEqual(Array(2).fill([...expected, 1]));
  });
});

describe('runAs', () => {
  test('replaces all that is inherited, only for its work, and takes no slot', async () => {
    const { registry, c } = family({ c: {} });
    const work = async () => {
      await advance(60);
      const inside = await registry.runAs({ partition: 'b' }, async () => (await settle(), tenantIn(c)));
      return [
        inside,
        await registry.runAs({}, () => tenantIn(c)),
        await attempt(c),
        c.status().totals.admitted,
      ];
    };
    expect(await c.execute(work, { partition: 'a', plan: 'pro', priority: 'low', ...after(50) })).toEqual([
      ['b', undefined, 1],
      [undefined, undefined, 1],
      LATE,
      3,
    ]);
  });

  test('gives what its work returns or throws, and covers a cold Observable', async () => {
    const { registry, c } = family({ c: {} });
    expect(registry.runAs({}, () => 7)).toBe(7);
    expect(() => registry.runAs({}, () => JSON.parse('{'))).toThrow(SyntaxError);
    expect(() => registry.runAs({ tenant: 'a' } as never, () => {})).toThrow('Did you mean partition?');
    const call = { partition: 'a', plan: 'pro', priority: 'critical' } as const;
    expect(await firstValueFrom(registry.runAs(call, () => defer(() => tenantIn(c))))).toEqual([
      'a',
      'pro',
      0,
    ]);
  });

  test('covers the body of a generator, and not its reader', async () => {
    const { registry, c } = family({ c: {} });
    const seen: unknown[] = [];
    const tenants = registry.runAs({ partition: 'a' }, async function* () {
      for (const _ of [1, 2]) yield (await tenantIn(c))[0];
    });
    for await (const tenant of tenants) seen.push(tenant, (await tenantIn(c))[0]);
    expect(seen).toEqual(['a', undefined, 'a', undefined]);
  });

  test('has a deadline for as long as its work, or a generator that it returns, goes on', async () => {
    const { registry, c } = family({ c: {} });
    const later = deferred();
    let late: Promise<string> | undefined;
    const results = registry.runAs(after(50), () => c.map([1], (item) => item));
    const ended = registry.runAs(after(50), async () => {
      late = later.promise.then(() => attempt(c));
      return (await advance(60), attempt(c));
    });
    expect(await ended).toBe(LATE);
    later.resolve();
    expect(await late).toBe('admitted');
    await expect(results.next()).rejects.toMatchObject({ reason: LATE });
  });

  test("leaves a job's calls waiting where others are refused, and not for the job's own slot", async () => {
    const { registry, own, full } = family({
      own: { maxConcurrentCalls: 1 },
      full: { maxConcurrentCalls: 1 },
    });
    const running = hold(full);
    const asTenant = () => registry.runAs({ partition: 'a' }, () => own.execute(() => tenantIn(full)));
    const ended = new Job().run(() => own.execute(asTenant));
    await running.finish();
    expect(await ended).toEqual(['a', undefined, 1]);
  });
});
