import { AsyncResource } from 'node:async_hooks';
import { setImmediate as realTurn } from 'node:timers/promises';
import { BulkheadRegistry, type BulkheadRegistryOptions } from 'nestjs-bulkhead';
import { afterEach, beforeEach, vi } from 'vitest';
import { thread } from '../../../lib/core/event-loop/thread.js';
import { simulateThread } from './simulated-thread.mjs';

interface Task {
  at: number;
  run: () => void;
}

export interface Traffic {
  /** The latency of each served call, from when it was due. */
  served: number[];
  refused: Record<string, number>;
  p99(): number;
  forget(): void;
}

const REFUSAL_MS = 0.1;
const ROUND_TRIP_MS = 0.5;

function newTraffic() {
  const traffic: Traffic = {
    served: [],
    refused: {},
    p99: () => traffic.served.toSorted((a, b) => a - b)[Math.ceil(traffic.served.length * 0.99) - 1]!,
    forget: () => void Object.assign(traffic, { served: [], refused: {} }),
  };
  return traffic;
}

/** An event loop on a fake clock, which only `burn` and idleness move. It has Node's phases: timers, input, immediates. */
class SimulatedLoop {
  time = 0;
  idleMs = 0;
  descheduledMs = 0;
  seed = 1;
  registries: BulkheadRegistry[] = [];
  restoreThread = () => {};
  private timers = new Set<Task>();
  private input: Task[] = [];
  private immediates: (() => void)[] = [];
  private collections: { at: number; ms: number }[] = [];

  install() {
    Object.assign(this, new SimulatedLoop());
    this.restoreThread = simulateThread(thread, this);
    vi.spyOn(performance, 'now').mockImplementation(() => this.time);
    vi.stubGlobal('clearTimeout', (task: Task) => this.timers.delete(task));
    vi.stubGlobal('setImmediate', (run: (...args: unknown[]) => void, ...args: unknown[]) =>
      this.immediates.push(AsyncResource.bind(() => run(...args))),
    );
    vi.stubGlobal('setTimeout', (run: () => void, ms: number) => {
      const task = {
        at: this.time + Math.max(1, ms),
        run: AsyncResource.bind(run),
        ref: () => task,
        unref: () => task,
      };
      this.timers.add(task);
      return task;
    });
  }

  registry(options: BulkheadRegistryOptions = {}) {
    this.registries.push(new BulkheadRegistry({ eventLoop: true, shutdownTimeout: 0, ...options }));
    return this.registries.at(-1)!;
  }

  burn(ms: number) {
    this.time += ms;
  }

  /** A full garbage collection. */
  collect(ms: number) {
    this.collections.push({ at: this.time, ms });
    this.burn(ms);
  }

  collectedMs(from: number, to: number) {
    return this.collections.filter(({ at }) => at >= from && at < to).reduce((sum, { ms }) => sum + ms, 0);
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => setTimeout(resolve, ms));
  }

  /** A timer that no compartment owns. */
  every(ms: number, work: () => void) {
    setTimeout(() => (work(), this.every(ms, work)), ms);
  }

  /** Makes calls at random times, from now and for this long. */
  offer(perSecond: number, forMs: number, call: () => Promise<unknown>): Traffic {
    const traffic = newTraffic();
    const gap = () =>
      (-Math.log((this.seed = (this.seed * 48_271) % 2_147_483_647) / 2 ** 31) * 1000) / perSecond;
    for (let at = this.time + gap(); at < this.time + forMs; at += gap()) {
      const due = at;
      this.input.push({
        at,
        run: () => void this.record(traffic, due, call),
      });
    }
    this.input.sort((a, b) => b.at - a.at);
    return traffic;
  }

  /** Clients that call again as soon as they have an answer, whatever it is. */
  retry(clients: number, call: () => Promise<unknown>): Traffic {
    const traffic = newTraffic();
    const send = (afterMs: number) => {
      const at = this.time + afterMs;
      this.input.splice(this.input.findLastIndex((task) => task.at > at) + 1, 0, {
        at,
        run: () => void this.record(traffic, at, call).then(() => send(ROUND_TRIP_MS)),
      });
    };
    for (let client = 0; client < clients; client++) send(client);
    return traffic;
  }

  private record(traffic: Traffic, due: number, call: () => Promise<unknown>) {
    return call().then(
      () => traffic.served.push(this.time - due),
      ({ reason }) => {
        this.burn(REFUSAL_MS);
        traffic.refused[reason] = (traffic.refused[reason] ?? 0) + 1;
      },
    );
  }

  /** Runs this many times for `ms`, and counts after how many of them `holds`. */
  async countWhen(times: number, ms: number, holds: () => boolean) {
    let count = 0;
    for (let done = 0; done < times; done++) {
      await this.run(ms);
      if (holds()) count++;
    }
    return count;
  }

  async run(ms: number) {
    const end = this.time + ms;
    const runAll = async (callbacks: (() => void)[]) => {
      for (const callback of callbacks) await realTurn(callback());
    };
    await realTurn();
    while (this.time < end) {
      const due = [...this.timers].filter(({ at }) => at <= this.time).sort((a, b) => a.at - b.at);
      await runAll(due.map((task) => () => this.timers.delete(task) && task.run()));
      const next = Math.min(end, this.input.at(-1)?.at ?? end, ...[...this.timers].map(({ at }) => at));
      if (this.immediates.length === 0 && next > this.time) {
        this.idleMs += next - this.time;
        this.time = next;
      }
      const arrived = this.input.splice(this.input.findLastIndex(({ at }) => at > this.time) + 1);
      await runAll(arrived.reverse().map(({ run }) => run));
      await runAll(this.immediates.splice(0));
      this.burn(0.005);
    }
  }
}

export const loop = new SimulatedLoop();

export function useSimulatedLoop() {
  beforeEach(() => loop.install());
  afterEach(async () => {
    for (const registry of loop.registries) void registry.close();
    loop.restoreThread();
    vi.unstubAllGlobals();
    vi.restoreAllMocks();
    await realTurn();
  });
}
