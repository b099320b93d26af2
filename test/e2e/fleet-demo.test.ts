import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { available } from '../support/servers/index.mjs';

test.skipIf(!available('redis'))(
  'the fleet demo finds and throttles the noisy tenant',
  { timeout: 180_000 },
  async () => {
    const { stdout } = await promisify(execFile)(process.execPath, ['sample-app/demo/fleet.mjs']);
    const stepsOf = (tenant) =>
      [...stdout.matchAll(new RegExp(`${tenant}: (\\d+) served, (\\d+) refused`, 'g'))].map(
        ([, served, refused]) => ({ served: Number(served), refused: Number(refused) }),
      );
    const [, flooded, throttled, replaced, undone] = stepsOf('quiet');
    expect(stdout).toContain("Over 3 replicas, the heaviest tenant is 'noisy'");
    expect(throttled.refused + replaced.refused).toBeLessThan(flooded.refused + undone.refused);
    expect(stepsOf('noisy')[3].served).toBeLessThan(stepsOf('noisy')[4].served);
    expect(stdout.split('What the first replica logged')[1].match(/override/gi)).toHaveLength(2);
  },
);
