import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { available } from '../support/servers/index.mjs';

test.skipIf(!available('redis'))(
  'the fleet demo finds and throttles the noisy tenant',
  { timeout: 120_000 },
  async () => {
    const { stdout } = await promisify(execFile)(process.execPath, ['sample-app/demo/fleet.mjs']);
    const servedOf = (tenant) =>
      [...stdout.matchAll(new RegExp(`${tenant}: (\\d+) served`, 'g'))].map(([, served]) => Number(served));
    const [, flooded, throttled, replaced, undone] = servedOf('noisy');
    expect(stdout).toContain("Over 3 replicas, the heaviest tenant is 'noisy'");
    expect(Math.max(throttled, replaced), stdout).toBeLessThan(Math.min(flooded, undone));
    expect(servedOf('quiet')[2], stdout).toBeGreaterThan(servedOf('quiet')[1]);
    expect(stdout.split('What the first replica logged')[1].match(/override/gi)).toHaveLength(2);
  },
);
