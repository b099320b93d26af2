import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const OWN_TOOLS = fileURLToPath(new URL('../../../node_modules/.bin', import.meta.url));
const env = { ...process.env, PATH: [OWN_TOOLS, process.env.PATH].join(delimiter) };

export const isInstalled = (program) => spawnSync(program, ['--version'], { env }).status === 0;

/** What `command` prints in a new folder that holds `files`. */
export function runTool({ command, stdoutOnly }, files) {
  const cwd = mkdtempSync(join(tmpdir(), 'bulkhead-bench-'));
  try {
    for (const [name, source] of Object.entries(files)) writeFileSync(join(cwd, name), source);
    // One file for both streams keeps their order, and loses nothing when a tool exits with a full pipe.
    const script = `"$@" > .output 2>${stdoutOnly ? '/dev/null' : '&1'}; cat .output`;
    return spawnSync('sh', ['-c', script, 'sh', ...command], { cwd, env, encoding: 'utf8', maxBuffer: 1e8 })
      .stdout;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
