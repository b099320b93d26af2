import { Logger } from '@nestjs/common';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Job } from '../../lib/core/extension.js';
import { settle } from '../support/async.js';
import { family, hold, useLog } from './support.js';

useLog();

const pending = new Set<NodeJS.Timeout>();
const keepsProcessAlive = () => [...pending].some((timer) => timer.hasRef());

beforeEach(() => {
  vi.spyOn(Logger.prototype, 'log').mockImplementation(() => {});
  const { setTimeout: set, clearTimeout: clear } = globalThis;
  vi.stubGlobal('setTimeout', (callback: () => void, ms: number) => {
    const timer = set(() => (pending.delete(timer), callback()), ms);
    pending.add(timer);
    return timer;
  });
  vi.stubGlobal('clearTimeout', (timer: NodeJS.Timeout) => (pending.delete(timer), clear(timer)));
});
afterEach(() => void vi.unstubAllGlobals());

type Family = ReturnType<typeof family<'top' | 'c'>>;
const ttl = '1h';
const HOLDS: Record<string, (family: Family) => unknown> = {
  'a pause': ({ c }) => c.pause(ttl),
  "a parent's pause": ({ top }) => top.pause(ttl),
  'an override to 0': ({ registry }) => registry.fleet.override('c', { maxConcurrentCalls: 0 }, { ttl }),
  'an override to 0 with no end': ({ registry }) => registry.fleet.override('c', { maxConcurrentCalls: 0 }),
  "a tenant's override in the parent": ({ registry }) =>
    registry.fleet.override('top', { maxConcurrentCalls: 0 }, { ttl, partition: 'a' }),
};

test.each(Object.keys(HOLDS).flatMap((name) => ['item', 'job'].map((kind) => [name, kind])))(
  '%s keeps the process alive only while it holds back a waiter: %s',
  async (name, kind) => {
    const made = family({ top: {}, c: { parent: 'top' } });
    const { c, registry } = made;
    await HOLDS[name!]!(made);
    await settle();
    expect(keepsProcessAlive()).toBe(false);

    const controller = new AbortController();
    const options = { partition: 'a', signal: controller.signal };
    if (kind === 'job') new Job().run(() => hold(c, options));
    else
      c.map([1], () => {}, { classify: () => options })
        .next()
        .catch(() => {});
    await settle();
    expect([c.status().queued, keepsProcessAlive()]).toEqual([1, true]);

    controller.abort();
    await settle();
    expect(keepsProcessAlive()).toBe(false);
    await registry.close();
  },
);

test('waiters keep the process alive until an override that came after them expires', async () => {
  const { c, registry } = family({ c: { maxConcurrentCalls: 1 } });
  const [first, second] = [hold(c), new Job().run(() => hold(c))];
  await registry.fleet.override('c', { maxConcurrentCalls: 0 }, { ttl });
  await first.finish();
  expect([second.state, keepsProcessAlive()]).toEqual(['waiting', true]);
  await registry.close();
  expect(keepsProcessAlive()).toBe(false);
});
