import { createHook, executionAsyncResource } from 'node:async_hooks';
import type { Trace } from './account.js';
import { thread } from './thread.js';

/** Only after a stretch this long is it worth asking whether the thread had its CPU throughout. */
const LONG_STRETCH_MS = 0.5;

const TRACE = Symbol('nestjs-bulkhead.trace');

interface Resource {
  [TRACE]?: Trace | undefined;
}

/** Hears of each unbroken stretch of a trace, and how much of it the thread had no CPU. It must start nothing asynchronous. */
type OnRun = (trace: Trace, ms: number, descheduledMs: number) => void;

/**
 * Tells which trace the running code belongs to, and for how long it runs. Only this file knows how: each promise,
 * timer and socket is marked with the trace that created it. It slows every `await`, so it runs only when needed.
 */
export class Meter {
  current: Trace | undefined;
  private since = 0;
  private descheduledMs = 0;
  private callbacks = 0;
  private readonly outer: (Trace | undefined)[] = [];
  private readonly hook = createHook({
    init: (_id, _type, _trigger, resource: Resource) => {
      if (this.current !== undefined) resource[TRACE] = this.current;
    },
    before: () => {
      this.callbacks++;
      this.outer.push(this.current);
      const resource: Resource = executionAsyncResource();
      this.switchTo(resource[TRACE]);
      if (this.current?.hasLapsed(this.since)) this.switchTo((resource[TRACE] = undefined));
    },
    after: () => this.switchTo(this.outer.pop()),
  });
  private isOn = false;

  constructor(private readonly onRun: OnRun) {}

  start(): void {
    this.isOn = true;
    this.since = thread.now();
    this.descheduledMs = thread.descheduledMs();
    this.hook.enable();
  }

  stop(): void {
    this.hook.disable();
    this.isOn = false;
    this.current = undefined;
    this.outer.length = 0;
  }

  run<T>(trace: Trace, work: () => T): T {
    const outer = this.current;
    this.switchTo(trace);
    try {
      return work();
    } finally {
      if (this.isOn) this.switchTo(outer);
    }
  }

  /** Gives the trace the rest of this callback, and the later ones of its source, such as a socket's next chunks. */
  enter(trace: Trace): void {
    (executionAsyncResource() as Resource)[TRACE] = trace;
    this.switchTo(trace);
  }

  /** Ends the running stretch, and begins another of the same trace. */
  flush(): void {
    const { current } = this;
    this.switchTo(undefined);
    this.switchTo(current);
  }

  /** How many callbacks and promise jobs it has followed since the last time. Its cost is in step with that. */
  takeCallbacks(): number {
    const { callbacks } = this;
    this.callbacks = 0;
    return callbacks;
  }

  private switchTo(next: Trace | undefined): void {
    const { current } = this;
    if (next === current) return;
    const time = thread.now();
    const ms = time - this.since;
    const lostMs = ms > LONG_STRETCH_MS ? Math.min(ms, this.newlyDescheduledMs()) : 0;
    if (current !== undefined) this.onRun(current, ms, lostMs);
    this.current = next;
    this.since = time;
  }

  private newlyDescheduledMs(): number {
    const before = this.descheduledMs;
    this.descheduledMs = thread.descheduledMs();
    return Math.max(0, this.descheduledMs - before);
  }
}
