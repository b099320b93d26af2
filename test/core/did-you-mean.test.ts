import { expect, test } from 'vitest';
import { didYouMean } from '../../lib/core/config/did-you-mean.js';

const OPTIONS = [
  'maxConcurrentCalls',
  'maxQueuedCalls',
  'maxWaitDuration',
  'onUnavailable',
  'parent',
  'zone',
];

test.each([
  ['maxConcurentCalls', 'maxConcurrentCalls'],
  ['MAX_QUEUED_CALLS', 'maxQueuedCalls'],
  ['maxConcurrency', 'maxConcurrentCalls'],
  ['maxWait', 'maxWaitDuration'],
  ['waitDuration', 'maxWaitDuration'],
  ['praent', 'parent'],
  ['znoe', 'zone'],
  ['zon', 'zone'],
])('%s is near %s', (name, meant) => {
  expect(didYouMean(name, OPTIONS)).toBe(` Did you mean ${meant}?`);
});

test.each(['quota', 'tenant', 'mode', 'port', 'timeout', 'maxCallDuration', 'reservedCalls', 'x', ''])(
  "'%s' is near nothing",
  (name) => expect(didYouMean(name, OPTIONS)).toBe(''),
);
