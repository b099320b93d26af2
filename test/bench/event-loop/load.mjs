// Requests go out at random times that are fixed beforehand, answered or not, and latency counts from when each was due.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { percentile } from '../harness.mjs';
import { jsonBody } from './work.mjs';

/** The start of a flood is reported apart, since any guard needs time to notice it, and V8 to compile its refusals. */
const ONSET_MS = 4000;
const MEASURED_MS = 6000;
const IN_TIME_MS = 1000;
const MAX_CONNECTIONS = 400;
const WARM_UP_REQUESTS = 40;
const WARM_UP_CHEAP_REQUESTS = 1500;

class Stream {
  answers = [];

  constructor(origin, spec) {
    this.spec = spec;
    this.pool = new Pool(origin, { connections: MAX_CONNECTIONS });
    this.request = {
      method: 'POST',
      reset: spec.reconnects === true,
      path: `/${spec.route}`,
      headers: spec.tenant ? { tenant: spec.tenant } : {},
    };
    if (spec.work !== 'body') return;
    this.request.body = Buffer.from(jsonBody(spec.ms));
    this.request.headers['content-type'] = 'application/json';
  }

  async send() {
    const { statusCode, body } = await this.pool.request(this.request);
    const text = await body.text();
    return statusCode === 201 ? JSON.parse(text) : undefined;
  }

  /** Compiles the server's code, and opens connections as a proxy in front of it would have. */
  async warmUp() {
    const { ms } = this.spec;
    const atOnce = ms === undefined ? 20 : 1;
    const count = this.spec.work === 'nothing' ? WARM_UP_CHEAP_REQUESTS : WARM_UP_REQUESTS;
    for (let sent = 0; sent < count; sent += atOnce)
      await Promise.all(Array.from({ length: atOnce }, () => this.send()));
  }

  async run(start) {
    const gap = () => (-Math.log(1 - Math.random()) * 1000) / this.spec.perSecond;
    for (let due = gap(); due < ONSET_MS + MEASURED_MS; due += gap()) {
      const earlyMs = start + due - performance.now();
      if (earlyMs > 0) await sleep(earlyMs);
      const answer = { due, latency: Infinity };
      this.answers.push(answer);
      this.send().then(
        (result) => Object.assign(answer, { result, latency: performance.now() - start - due }),
        () => {},
      );
    }
  }

  get figures() {
    const isServed = ({ result, latency }) => result !== undefined && latency <= IN_TIME_MS;
    const measured = this.answers.filter(({ due }) => due >= ONSET_MS);
    const served = measured.filter(isServed);
    const latenciesOf = (answers) => answers.map(({ latency }) => latency);
    return {
      ...this.spec,
      served: served.length / measured.length,
      refused: this.answers.filter(({ result, latency }) => !result && latency < Infinity).length,
      p99Ms: percentile(latenciesOf(measured), 0.99),
      onsetMs: Math.max(...latenciesOf(this.answers.filter(({ due }) => due < ONSET_MS))),
      core: served.reduce((sum, { result }) => sum + result.ms, 0) / MEASURED_MS,
    };
  }
}

/** Gives the figures of each stream. `onStart` is called after the warm-up. */
export async function offerLoad(port, specs, onStart) {
  const streams = specs.map((spec) => new Stream(`http://127.0.0.1:${port}`, spec));
  try {
    for (const stream of streams) await stream.warmUp();
    onStart();
    const start = performance.now();
    await Promise.all(streams.map((stream) => stream.run(start)));
    const isAnswered = ({ answers }) => answers.every(({ latency }) => latency < Infinity);
    for (let ms = 0; ms < IN_TIME_MS && !streams.every(isAnswered); ms += 50) await sleep(50);
    return streams.map(({ figures }) => figures);
  } finally {
    await Promise.all(streams.map(({ pool }) => pool.destroy()));
  }
}
