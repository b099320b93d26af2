// Whether a planted failure's message, file and line survive the cap, in the output of real tools.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import { ContextBulkhead, FileArtifactStore } from 'nestjs-bulkhead/context';
import { isInstalled, runTool } from './context/run-tool.mjs';
import { MESSAGE, TOOLS, UNITS } from './context/tools.mjs';

const MAX_TOKENS = 1000;
const PLACES = { first: 0, middle: UNITS / 2, last: UNITS - 1 };

const fromNpm = (name) =>
  `run "npm install --prefix <folder> ${name}", and add <folder>/node_modules/.bin to PATH`;
const HOW_TO_GET = {
  jest: fromNpm('jest'),
  eslint: fromNpm('eslint'),
  pytest: 'run "pipx install pytest"',
  gcc: 'run "apt install gcc", or the same for your system',
  make: 'run "apt install make", or the same for your system',
};

/** The line must stand beside its file. ESLint names the file once, above its lines, so no other may come between. */
function survives(output, { file, line }, message) {
  const text = stripVTControlCharacters(output);
  const beside = new RegExp(`${file}[:(]${line}\\b`);
  const below = new RegExp(`${file}(?:(?!unit_)[^])*?(?:\\n +${line}:\\d|"line":${line}\\b)`);
  return text.includes(message) && (beside.test(text) || below.test(text));
}

export async function run(names) {
  const directory = await mkdtemp(join(tmpdir(), 'bulkhead-bench-'));
  const context = new ContextBulkhead({ artifacts: new FileArtifactStore({ directory }) });
  try {
    for (const [name, tool] of Object.entries(TOOLS)) {
      if (names.length > 0 && !names.includes(name)) continue;
      const missing = [tool.command[0], ...(tool.needs ?? [])].find((program) => !isInstalled(program));
      const result = missing
        ? `Skipped: it needs ${missing}. To get it, ${HOW_TO_GET[missing] ?? 'run "npm ci"'}.`
        : await judge(tool, context);
      console.log(`  ${name.padEnd(25)} ${result}`);
    }
  } finally {
    await rm(directory, { recursive: true });
  }
}

async function judge(tool, context) {
  const { message = MESSAGE } = tool;
  const verdicts = [];
  let rawTokens;
  for (const [place, unit] of Object.entries(PLACES)) {
    const project = tool.project(unit);
    const output = runTool(tool, project.files);
    if (!survives(output, project, message)) {
      throw new Error(
        `${tool.command.join(' ')} did not report the planted failure:\n${output.slice(-2000)}`,
      );
    }
    rawTokens = countTokens(output);
    const { text } = await context.capToolOutput(output, { maxTokens: MAX_TOKENS });
    const isMet = survives(text, project, message) && countTokens(text) <= MAX_TOKENS;
    verdicts.push(`${place}: ${isMet ? 'met' : 'MISSED'}`);
  }
  return `${String(rawTokens).padStart(7)} tokens to ${MAX_TOKENS}  ${verdicts.join(', ')}`;
}
