import { describe, expect, it } from 'vitest';
import { terminate } from '../bench/shutdown/terminate.mjs';

describe.each(['express', 'fastify'])('a process on %s that gets SIGTERM', (platform) => {
  it('answers its waiters, cuts a hung request at the timeout, and ends by the signal', async () => {
    const { answers, exit } = await terminate(platform, '500ms', ['hang', 'hang', 'hang', 'hang']);
    expect(answers.map(({ status }) => status).sort((a, b) => b - a)).toEqual([503, 503, 503, 0]);
    expect(answers.filter(({ body }) => body.includes('"reason":"closed"'))).toHaveLength(3);
    expect(exit.signal).toBe('SIGTERM');
  });

  it('finishes requests that go on to call a guarded provider, and ends without the timeout', async () => {
    const { answers, exit } = await terminate(platform, '1h', ['slow', 'unguarded']);
    const served = { status: 200, body: 'in stock' };
    expect(answers).toMatchObject([served, served]);
    expect(exit.signal).toBe('SIGTERM');
  });
});
