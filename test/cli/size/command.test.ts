import { spawnSync } from 'node:child_process';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { csv, size, steady } from './support.js';

describe('size --rate --latency', () => {
  it.each([
    ['300', '100ms', 30, 45, 3000],
    ['40', '0.5s', 20, 30, 400],
    ['2400/min', '500', 20, 30, 400],
    ['2', 'PT0.5S', 1, 5, 20],
  ])(
    '%s calls at %s need %d slots, and get %d',
    async (rate, latency, slotsAtPeak, maxConcurrentCalls, slots) => {
      const advice = JSON.parse(await size('--rate', rate, '--latency', latency, '--json'));
      expect(advice).toMatchObject({ slotsAtPeak, maxConcurrentCalls, hang: { holdMs: 10_000, slots } });
      expect(advice.refusedShare).toBeGreaterThan(0);
      expect(advice.refusedShare).toBeLessThan(0.01);
    },
  );

  it('shows its working', async () => {
    expect((await size('--rate', '40', '--latency', '0.5s')).split('\n')).toEqual([
      'At peak     20 slots  40 calls a second x 500 ms',
      'Advised     30 slots  50% headroom',
      'Refused        0.85%  of calls at peak, if they arrive at random and none may wait',
      'In a hang  400 slots  40 calls a second x 10 s, if there were no limit',
      '',
      '{ maxConcurrentCalls: 30 }',
    ]);
  });

  it('says why a small pool gets more', async () => {
    expect(await size('--rate', '2', '--latency', '0.5s')).toMatch(/5 slots +over 50% headroom/);
  });

  it('shares the rate among processes, and takes another length of hang', async () => {
    const printed = await size(...'--rate 1200 --latency 100ms --processes 4 --hang 30s --json'.split(' '));
    expect(JSON.parse(printed)).toMatchObject({ maxConcurrentCalls: 45, hang: { slots: 9000 } });
  });

  it.each([
    ['', /both --rate and --latency, or an access log/],
    ['--rate 300', /both --rate and --latency/],
    ['--rate 0 --latency 1s', /--rate.* '0' is invalid. Give a rate/],
    ['--rate 1,200 --latency 1s', /--rate.* Give a rate/],
    ['--rate 5/constructor --latency 1s', /--rate.* Give a rate/],
    ['--rate 300 --latency 0.5', /needs a unit: 0.5s or 0.5ms/],
    ['--rate 300 --latency soon', /--latency.* Give a duration/],
    ['--rate 300 --latncy 1s', /Did you mean --latency\?/],
    ['--rate 300 --latency 1s --processes 1.5', /--processes.* Give a whole number/],
    ['--rate 300 --latency 1s --window 5s', /--window is for an access log/],
    ['--rate 300 --latency 1s --time-column t', /--time-column is for an access log/],
    ['--rate 300 a.csv', /not both/],
    ['a.csv --latency-unit hours', /one of s, ms, us, ns/],
    ['a.csv --route users', /--route must be a path/],
  ])('refuses "%s"', async (args, message) => {
    await expect(size(...args.split(' ').filter(Boolean))).rejects.toThrow(message);
  });
});

describe('the built command', () => {
  const command = (args, input?) =>
    spawnSync(process.execPath, ['dist/esm/cli/main.js', 'size', ...args], { input, encoding: 'utf8' });

  it('has help', () => {
    expect(command(['--help'])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('--latency-unit'),
    });
  });

  it('answers bad input with one line and a non-zero exit', () => {
    expect(command(['missing.csv'])).toMatchObject({
      status: 1,
      stdout: '',
      stderr: "nestjs-bulkhead: 'missing.csv': It cannot be read: no such file or directory.\n",
    });
  });

  it('reads a long gzipped log from standard input, and shows progress apart from the result', () => {
    const log = gzipSync(csv(steady({ seconds: 340, rate: 300, ms: 100 })).join('\n'));
    const { stdout, stderr } = command(['-', '--json'], log);
    expect(JSON.parse(stdout).endpoints).toEqual({ 'GET /orders': { maxConcurrentCalls: 45 } });
    expect(stderr).toBe('Read 100,000 requests\n');
  });
});
