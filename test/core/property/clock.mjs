import { remove } from './remove.mjs';

const realSetImmediate = setImmediate;

/** Resolves when every promise that can settle without a timer has. Call it from a microtask, as after an `await`. */
export const settle = () => new Promise(onNextTick);

const onNextTick = (resolve) => process.nextTick(resolve);

/** For what waits on `node:timers/promises`, which no fake clock reaches. */
export const realTurn = () => new Promise((resolve) => realSetImmediate(resolve));

class Timer {
  constructor(dueAt, callback, everyMs) {
    this.dueAt = dueAt;
    this.callback = callback;
    this.everyMs = everyMs;
  }

  ref() {
    return this;
  }

  unref() {
    return this;
  }
}

/** Fake timers and clocks, in whole milliseconds. Vitest's are too slow, and need Vitest. */
export class Clock {
  /** Work that takes CPU adds to it, which makes timers late. */
  now = 0;
  /** The part of that in which it waited for a timer. */
  idleMs = 0;
  /** The next one to fire is the last. */
  timers = [];

  /** Returns the function that puts the real ones back. */
  install() {
    const wholeMs = (ms) => Math.max(1, Math.trunc(ms));
    const clear = (timer) => {
      if (timer !== undefined) remove(this.timers, timer);
    };
    const fakes = {
      setTimeout: (callback, ms) => this.after(wholeMs(ms), callback),
      setInterval: (callback, ms) => this.#add(new Timer(this.now + wholeMs(ms), callback, wholeMs(ms))),
      setImmediate: (callback, ...values) => this.after(0, () => callback(...values)),
      clearTimeout: clear,
      clearInterval: clear,
    };
    const real = Object.fromEntries(Object.keys(fakes).map((name) => [name, globalThis[name]]));
    Object.assign(globalThis, fakes);
    const { now } = Date;
    const realPerformance = Object.getOwnPropertyDescriptor(globalThis, 'performance');
    Date.now = () => this.now;
    Object.defineProperty(globalThis, 'performance', { value: { now: Date.now }, configurable: true });
    return () => {
      Object.assign(globalThis, real);
      Object.defineProperty(globalThis, 'performance', realPerformance);
      Date.now = now;
    };
  }

  reset() {
    this.now = this.idleMs = 0;
    this.timers = [];
  }

  after(ms, callback) {
    return this.#add(new Timer(this.now + ms, callback, undefined));
  }

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Fires the next timer if it is due by `time`, and otherwise moves to `time`. Says whether it fired one. */
  fireNext(time) {
    const timer = this.timers.at(-1);
    if (timer === undefined || timer.dueAt > time) {
      this.#idleUntil(time);
      return false;
    }
    this.timers.pop();
    this.#idleUntil(timer.dueAt);
    if (timer.everyMs !== undefined) {
      timer.dueAt += timer.everyMs;
      this.#add(timer);
    }
    timer.callback();
    return true;
  }

  #idleUntil(time) {
    if (time <= this.now) return;
    this.idleMs += time - this.now;
    this.now = time;
  }

  #add(timer) {
    const { timers } = this;
    let index = timers.length;
    for (; index > 0 && timers[index - 1].dueAt <= timer.dueAt; index--) timers[index] = timers[index - 1];
    return (timers[index] = timer);
  }
}
