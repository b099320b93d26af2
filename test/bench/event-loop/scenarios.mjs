// A stream is open-loop traffic to one route. `quiet` streams must be served whole; the others are floods.
const CHEAP = { route: 'cheap', work: 'nothing', perSecond: 100, quiet: true };

/** Three times what a core serves. */
const flood = (work, ms = 5, route = 'heavy') => ({ route, work, ms, perSecond: 3000 / ms });

export const SCENARIOS = {
  sync: { streams: [CHEAP, flood('sync')] },
  await: { streams: [CHEAP, flood('await')] },
  reply: { streams: [CHEAP, flood('reply')] },
  two: {
    streams: [
      CHEAP,
      { ...flood('sync'), perSecond: 300 },
      { ...flood('sync', 10, 'heavier'), perSecond: 150 },
    ],
  },
  tenant: {
    streams: [
      CHEAP,
      { ...flood('sync'), tenant: 'noisy' },
      { ...flood('sync'), tenant: 'quiet', perSecond: 10, quiet: true },
    ],
  },
  reconnect: { streams: [CHEAP, flood('sync')].map((stream) => ({ ...stream, reconnects: true })) },
  pbkdf2: { streams: [CHEAP, flood('pbkdf2')] },
  garbage: { streams: [CHEAP, flood('garbage')] },
  body: { streams: [CHEAP, flood('body')], options: { refuseBeforeBody: true } },
  half: { streams: [{ ...flood('sync'), perSecond: 100, quiet: true }] },
  io: { streams: [{ route: 'io', work: 'io', perSecond: 600, quiet: true }], busyTimerMs: 30 },
  timer: { streams: [CHEAP], busyTimerMs: 30 },
};
