import { command, file } from '../support.js';

export const START = Date.UTC(2026, 2, 14, 10);

export function save(contents: string | Buffer | string[]) {
  return file(Array.isArray(contents) ? `${contents.join('\n')}\n` : contents, 'log');
}

export const size = (...args: string[]) => command('size', ...args);

export async function sizeLog(contents: string | Buffer | string[], ...args: string[]) {
  return JSON.parse(await size(save(contents), '--json', ...args));
}

/** Evenly spaced calls. `ms` and `path` may be functions of the call's number. */
export function steady({ from = 0, seconds, rate, ms, method = 'GET', path = '/orders', status = 200 }: any) {
  return Array.from({ length: Math.round(seconds * rate) }, (_, n) => {
    const at = START + from * 1000 + Math.floor((n * 1000) / rate);
    return {
      at,
      iso: new Date(at).toISOString(),
      method,
      path: typeof path === 'function' ? path(n) : path,
      status,
      ms: typeof ms === 'function' ? ms(n) : ms,
    };
  });
}

export function csv(calls) {
  return [
    'timestamp,method,path,status,duration_ms',
    ...calls.map(({ iso, method, path, status, ms }) => `${iso},${method},${path},${status},${ms}`),
  ];
}

/** Seeded, in [0, 1). */
export function randomNumbers(seed: number) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}
