import { createHook, executionAsyncResource } from 'node:async_hooks';
import { now } from '../util/clock.js';
import type { Trace } from './account.js';

/** A pooled connection or an interval that a call once opened must not be charged to it for ever. */
const OWNED_AFTER_END_MS = 1000;

const TRACE = Symbol('nestjs-bulkhead.trace');

interface Resource {
  [TRACE]?: Trace | undefined;
}

/** Hears of each unbroken stretch that a trace ran for. It must start nothing asynchronous. */
type OnRun = (trace: Trace, ms: number) => void;

/**
 * Tells which trace the running code belongs to, and for how long it runs. Only this file knows how: each promise,
 * timer and socket is marked with the trace that created it. It slows every `await`, so it runs only when needed.
 */
export class Meter {
  current: Trace | undefined;
  private since = 0;
  private readonly outer: (Trace | undefined)[] = [];
  private readonly hook = createHook({
    init: (_id, _type, _trigger, resource: Resource) => {
      if (this.current !== undefined) resource[TRACE] = this.current;
    },
    before: () => {
      this.outer.push(this.current);
      this.switchTo(this.ownerOf(executionAsyncResource()));
    },
    after: () => this.switchTo(this.outer.pop()),
  });
  private isOn = false;

  constructor(private readonly onRun: OnRun) {}

  start(): void {
    this.isOn = true;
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

  private switchTo(next: Trace | undefined): void {
    const { current } = this;
    if (next === current) return;
    const time = now();
    if (current !== undefined) this.onRun(current, time - this.since);
    this.current = next;
    this.since = time;
  }

  private ownerOf(resource: Resource): Trace | undefined {
    const trace = resource[TRACE];
    if (trace === undefined || trace.isOpen()) return trace;
    const time = now();
    return time - (trace.endedAt ??= time) < OWNED_AFTER_END_MS ? trace : (resource[TRACE] = undefined);
  }
}
