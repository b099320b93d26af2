// How much of a real failure survives the cap, on CI logs whose failing lines are labelled.
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { countTokens, decode, encode } from 'gpt-tokenizer/encoding/o200k_base';
import { ContextBulkhead, FileArtifactStore } from 'nestjs-bulkhead/context';

const TARGET_PERCENT = new Map([
  [4000, 96],
  [1000, 82],
]);
const AS_TEXT = { disallowedSpecial: new Set() };

const USAGE = `  Skipped: it needs labelled logs, such as those of LogChunks (https://doi.org/10.5281/zenodo.3632351).
  Run "npm run bench -- context-recall <folder>". The folder holds gzipped logs and a labels.json,
  which lists { "file": "<name>.log.gz", "chunk": "<the lines that explain the failure>" }.`;

const squeeze = (text) => stripVTControlCharacters(text).replace(/\s/g, '');

function shareKept(chunk, text) {
  const labelled = chunk
    .split(/[\r\n]/)
    .map(squeeze)
    .filter((line) => line !== '');
  const shown = squeeze(text);
  return labelled.filter((line) => shown.includes(line)).length / labelled.length;
}

/** What agent tools commonly do. */
const tail = (log, maxTokens) => decode(encode(log.slice(-20 * maxTokens), AS_TEXT).slice(-maxTokens));

export async function run([folder]) {
  if (folder === undefined) return console.log(USAGE);
  const labels = JSON.parse(await readFile(join(folder, 'labels.json'), 'utf8'));
  const directory = await mkdtemp(join(tmpdir(), 'bulkhead-bench-'));
  const context = new ContextBulkhead({ artifacts: new FileArtifactStore({ directory }) });
  try {
    for (const [maxTokens, target] of TARGET_PERCENT) {
      const percent = { capped: 0, tail: 0 };
      let overCap = 0;
      for (const { file, chunk } of labels) {
        const log = gunzipSync(await readFile(join(folder, file))).toString();
        const { text } = await context.capToolOutput(log, { maxTokens });
        if (countTokens(text, AS_TEXT) > maxTokens) overCap++;
        percent.capped += (100 * shareKept(chunk, text)) / labels.length;
        percent.tail += (100 * shareKept(chunk, tail(log, maxTokens))) / labels.length;
      }
      const verdict = percent.capped >= target && overCap === 0 ? 'met' : 'MISSED';
      console.log(
        `  ${labels.length} logs at ${maxTokens} tokens: ${percent.capped.toFixed(1)}% of labelled lines kept ` +
          `(the tail keeps ${percent.tail.toFixed(1)}%), ${overCap} over the cap  target >= ${target}%: ${verdict}`,
      );
    }
  } finally {
    await rm(directory, { recursive: true });
  }
}
