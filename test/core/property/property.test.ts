import { BulkheadRegistry } from 'nestjs-bulkhead';
import { expect, onTestFinished, test } from 'vitest';
import { thread } from '../../../lib/core/event-loop/thread.js';
import * as extension from '../../../lib/core/extension.js';
import { check, install } from './run.mjs';

const words = (text: string) => text.trim().split(/\s+/);

const OF_REQUESTS = words(`
  full parent-full partition-full quota-exhausted circuit-open too-large closed cancelled
  waited newest-first held-back expired displaced timed-out half-open adapted configured-with-waiters
  acquired tried tried-in-vain mapped inherited shared-a-slot shared-a-parent outlived-by-nested
  partition-quota-exhausted partition-circuit-open partition-paused paused deadline-exceeded new-plan-for-waiters
  ran-as streamed overridden-with-waiters override-expired kept-out-by-override
`);
const OF_CLUSTERS = words(
  'cluster-full store-unavailable waited-for-store expired-in-cluster ran-without-store',
);
const OF_JOBS = words(
  'job-waited inner-waited waited-past-max cut-to-fit circuit-opened shared-a-slot shared-a-parent',
);

test.each(
  [
    {
      title: 'random calls, endings, cancels and changes keep every rule of admission',
      property: 'local',
      steps: 40_000,
      reaches: [...OF_REQUESTS, 'would-reject', 'over-limit-when-observe', 'over-limit-when-disabled'],
    },
    {
      title: 'no slot stays idle while a tenant waits in many children',
      property: 'wide',
      steps: 25_000,
      reaches: ['tenants-wait-in-many-children', 'partition-full', 'parent-full', 'held-back'],
    },
    {
      title: 'cluster limits and deadlines hold on a store that is slow, full or down',
      property: 'cluster',
      steps: 25_000,
      reaches: OF_CLUSTERS,
    },
    {
      title: 'observe mode counts exactly what enforcing refuses',
      property: 'observe',
      steps: 10_000,
      reaches: ['would-reject'],
    },
    {
      title: 'nested jobs all run once, and pass a limit only after a cycle is logged',
      property: 'jobs',
      steps: 10_000,
      reaches: [...OF_JOBS, 'over-limit-in-cycle'],
    },
    {
      title: 'jobs that take compartments in one order never form a cycle',
      property: 'ordered-jobs',
      steps: 10_000,
      reaches: OF_JOBS,
    },
    {
      title: 'a backlog and requests do not starve each other',
      property: 'backlog',
      steps: 20_000,
      reaches: ['job-waited', 'request-claimed-room'],
    },
    {
      title: 'tenants and children get starts or slot time in proportion to their shares',
      property: 'shares',
      steps: 20_000,
      reaches: ['shared-turns', 'shared-time'],
    },
    {
      title: 'idle tenants are forgotten only past maxRemembered, and in order',
      property: 'remembered',
      steps: 6000,
      reaches: ['forgot-a-debt', 'forgot-a-plan'],
    },
    {
      title: 'replicas pay a cluster quota once for each call that runs, and for no other',
      property: 'replicas',
      steps: 20_000,
      reaches: words(
        'quota-exhausted partition-quota-exhausted waited set-cost ran-without-store overridden refused-alone',
      ),
    },
    {
      title: 'pacing loses no job, passes no limit, and holds back only what uses the CPU',
      property: 'pacing',
      steps: 20_000,
      reaches: words('paced-call paced-request paced-job served-in-a-burst event-loop-busy'),
    },
  ].map(({ title, ...run }) => [title, run] as const),
)('%s', { timeout: 120_000 }, async (_, { property, steps, reaches }) => {
  onTestFinished(install());
  const { failures, seen } = await check({ ...extension, BulkheadRegistry, thread }, property, {
    firstSeed: 1,
    steps,
  });
  expect(failures, 'Replay it with: npm run bench -- property <property> <seed>').toEqual([]);
  expect(
    reaches.filter((situation) => !seen.has(situation)),
    'never reached',
  ).toEqual([]);
});
