// One measurement: `sample.mjs <cap|tokenize> <input> <megabytes> [calls at once]`.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import { ContextBulkhead, FileArtifactStore } from 'nestjs-bulkhead/context';
import { INPUTS } from './inputs.mjs';

/** The others are known by how they begin. */
const KINDS = { source: 'file', CSV: 'table' };

const [contender, input, megabytes, calls = 1] = process.argv.slice(2);
const directory = await mkdtemp(join(tmpdir(), 'bulkhead-bench-'));
const context = new ContextBulkhead({ artifacts: new FileArtifactStore({ directory }) });

async function cap(text) {
  const { artifactPath } = await context.capToolOutput(text, { kind: KINDS[input] });
  if (!artifactPath) throw new Error('The output was not saved, so this is not the whole work.');
}

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** The longest wait between two turns of the loop, and the longest that this process, not the machine, caused. */
function watchStalls() {
  const stalls = { stallMs: 0, cpuStallMs: 0 };
  let [turnAt, cpuAt] = [performance.now(), cpuMs()];
  setInterval(() => {
    const [now, cpu] = [performance.now(), cpuMs()];
    stalls.stallMs = Math.max(stalls.stallMs, now - turnAt);
    stalls.cpuStallMs = Math.max(stalls.cpuStallMs, Math.min(now - turnAt, cpu - cpuAt));
    [turnAt, cpuAt] = [now, cpu];
  }, 1).unref();
  return stalls;
}

const work = contender === 'cap' ? cap : countTokens;
try {
  await work(INPUTS[input](200_000));
  const text = INPUTS[input](megabytes * 1e6);
  // Reading it joins its parts, which is not the work that is measured.
  text.indexOf('\0');
  globalThis.gc();
  const stalls = watchStalls();
  const [startedAt, cpuBefore] = [performance.now(), cpuMs()];
  await Promise.all(Array.from({ length: Number(calls) }, async () => work(text)));
  const times = { ms: performance.now() - startedAt, cpuMs: cpuMs() - cpuBefore };
  await setTimeout(5);
  console.log(JSON.stringify({ ...times, ...stalls }));
} finally {
  await rm(directory, { recursive: true });
}
