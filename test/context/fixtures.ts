import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import {
  ContextBulkhead,
  FileArtifactStore,
  type ContextBulkheadOptions,
  type ContextEvent,
} from 'nestjs-bulkhead/context';
import { onTestFinished } from 'vitest';

/** Counts with the tokenizer itself, never with the library's meter. */
export const tokensOf = (text: string) => countTokens(text, { disallowedSpecial: new Set() });

export const isWellFormed = (text: string) => !/\p{Cs}/u.test(text);

export function temporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'context-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export function setUp(options: ContextBulkheadOptions = {}) {
  const directory = temporaryDirectory();
  const context = new ContextBulkhead({ artifacts: new FileArtifactStore({ directory }), ...options });
  const events: ContextEvent[] = [];
  context.events.subscribe((event) => events.push(event));
  return { context, directory, events, files: () => filesIn(directory) };
}

export const filesIn = (directory: string) => readdirSync(directory).filter((name) => name !== '.gitignore');

export const lines = (count: number, lineAt: (n: number) => string) =>
  Array.from({ length: count }, (_, index) => lineAt(index + 1)).join('\n');

/** A different word of letters for every number, because lines that differ only in digits count as repeats. */
export const word = (n: number) =>
  (n * 7919 + 1000).toString(26).replace(/\d/g, (digit) => 'qrstuvwxyz'[Number(digit)]!);

/** About eight tokens a line, none of them a failure. */
export const chatter = (count: number, topic = 'module') =>
  lines(count, (n) => `compiled ${topic} ${word(n)} fine`);

export const NEEDLE = 'Error: the ledger is out of balance';

/** A log far over the default cap, with its one failure in the middle. */
export const BIG_LOG = `${chatter(2000)}\n${NEEDLE}\n${chatter(2000, 'asset')}`;

export const pathIn = (text: string) => /\S+\.txt/.exec(text)![0];
