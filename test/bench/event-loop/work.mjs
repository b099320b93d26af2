// The kinds of work that a route can do. Each gives the milliseconds that it took on the event loop.
import { pbkdf2Sync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../harness.mjs';

function timed(work) {
  const start = performance.now();
  work();
  return performance.now() - start;
}

export function spin(ms) {
  const end = performance.now() + ms;
  while (performance.now() < end);
  return ms;
}

/** The size at which `work(size)` takes `ms`. */
function sizeFor(ms, work, size) {
  for (let round = 0; round < 6; round++)
    size = Math.round((size * ms) / median(Array.from({ length: 9 }, () => timed(() => work(size)))));
  return size;
}

function sized(ms, work) {
  const size = sizeFor(ms, work, 5000);
  return () => ({ ms: timed(() => work(size)) });
}

const rows = (count) =>
  Array.from({ length: count }, (_, id) => ({ id, tags: [`t${id}`], at: { x: id / 7 } }));

/** JSON that takes `ms` to parse. */
export function jsonBody(ms) {
  const texts = new Map();
  const textOf = (count) => texts.get(count) ?? texts.set(count, JSON.stringify(rows(count))).get(count);
  return textOf(sizeFor(ms, (count) => JSON.parse(textOf(count)), 5000));
}

/** A body takes longer to parse in a busy server than where its size was chosen, so the parser itself is timed. */
function timeParsing() {
  const { parse } = JSON;
  JSON.parse = (...args) => {
    let value;
    const ms = timed(() => (value = parse(...args)));
    if (Array.isArray(value)) value.parsedInMs = ms;
    return value;
  };
  return (body) => ({ ms: body.parsedInMs });
}

/** By name, what makes a handler that costs `ms`. */
export const HANDLERS = {
  nothing: () => () => ({ ms: 0 }),
  sync: (ms) => () => ({ ms: spin(ms) }),
  await: (ms) => () => sleep(10).then(() => ({ ms: spin(ms) })),
  reply: (ms) => () => ({ toJSON: () => ({ ms: spin(ms) }) }),
  io: () => () => sleep(50, { ms: 0 }),
  pbkdf2: (ms) => sized(ms, (rounds) => pbkdf2Sync('password', 'salt', rounds, 32, 'sha256')),
  garbage: (ms) => sized(ms, (count) => rows(count).map((row) => ({ ...row, text: row.tags.join() }))),
  body: timeParsing,
};
