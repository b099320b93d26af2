import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, vi } from 'vitest';
import { run } from '../../lib/cli/program.js';

export const folder = mkdtempSync(join(tmpdir(), 'bulkhead-cli-'));
afterAll(() => rmSync(folder, { recursive: true }));
let files = 0;

/** Saves text, bytes or else JSON, and gives the path. */
export function file(content: string | Buffer | object, extension = 'json') {
  const path = join(folder, `${files++}.${extension}`);
  writeFileSync(
    path,
    typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content),
  );
  return path;
}

/** What a command prints. */
export async function command(...args: string[]) {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  try {
    await run(args);
    return log.mock.calls.join('\n');
  } finally {
    log.mockRestore();
  }
}

export const named = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** As Windows PowerShell saves text. */
export const utf16 = (text: string) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le');

/** How an .xlsx file begins. */
export const XLSX = Buffer.from('PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0b\xee\x9dh[Content_Types].xml', 'latin1');
