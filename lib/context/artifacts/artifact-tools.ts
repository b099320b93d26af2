import * as v from 'valibot';
import { nonEmptyText, optionsObject, parseOptions, wholeNumber } from '../../core/config/schema.js';
import type { Cap, OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import { clip, wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import type { Chunks } from './blocks.js';
import { readPage } from './read-page.js';
import { search } from './search.js';

/** A tool for a model. It can be given to the AI SDK as it is. */
export interface ArtifactTool<Input> {
  description: string;
  /** The input as JSON Schema. */
  jsonSchema: Record<string, unknown>;
  /** The input as a Standard Schema. */
  inputSchema: {
    '~standard': {
      version: 1;
      vendor: string;
      validate: (value: unknown) => { value: Input };
      jsonSchema: Record<'input' | 'output', () => Record<string, unknown>>;
    };
  };
  /** Gives text within the cap. Bad input and an unknown path are answered in that text, for the model to correct. */
  execute: (input: Input, ...context: unknown[]) => Promise<string>;
}

/** Tools that let a model read the artifacts of one scope. Lines and columns count from 1. */
export type ArtifactTools = {
  read_artifact: ArtifactTool<{ path: string; fromLine?: number; toLine?: number; fromColumn?: number }>;
  search_artifact: ArtifactTool<{ path: string; pattern: string; fromLine?: number; fromColumn?: number }>;
};

const PATTERN_CHARS = 200;

// Models that must fill every field send null for those they do not need.
const start = {
  path: nonEmptyText,
  fromLine: v.nullish(wholeNumber(1), 1),
  fromColumn: v.nullish(wholeNumber(1), 1),
};
const readInput = v.pipe(
  optionsObject({ ...start, toLine: v.nullish(wholeNumber(1), Number.MAX_SAFE_INTEGER) }),
  v.forward(
    v.check(({ fromLine, toLine }) => toLine >= fromLine, 'must not be less than fromLine'),
    ['toLine'],
  ),
);
const searchInput = optionsObject({
  ...start,
  pattern: v.pipe(nonEmptyText, v.maxLength(PATTERN_CHARS, `must have at most ${PATTERN_CHARS} characters`)),
});

const START_PROPERTIES = {
  path: { type: 'string', description: 'The path that a shortened output or a report gave.' },
  fromLine: { type: 'integer', minimum: 1, description: 'The first line. Default 1.' },
  fromColumn: { type: 'integer', minimum: 1, description: 'Where to start inside a very long first line.' },
};

/** `capFor` gets the arguments of each `execute`. */
export function artifactTools(
  capper: OutputCapper,
  capFor: (args: unknown[]) => Omit<Cap, 'tool'>,
): ArtifactTools {
  const { store, loadMeter, origins } = capper;

  function tool<Input, Parsed extends { path: string }>(
    name: keyof ArtifactTools,
    description: string,
    { properties, required }: { properties: object; required: string[] },
    schema: v.GenericSchema<unknown, Parsed>,
    run: (chunks: Chunks, input: Parsed, tokens: number, meter: TokenMeter) => Promise<string>,
  ): ArtifactTool<Input> {
    const jsonSchema = { type: 'object', properties, required, additionalProperties: false };
    const copy = (): Record<string, unknown> => structuredClone(jsonSchema);
    const execute = async (input: Input, ...context: unknown[]): Promise<string> => {
      const cap = { ...capFor([input, ...context]), tool: name };
      const { scope, maxTokens } = cap;
      const meter = await loadMeter();
      const explain = async (problem: string): Promise<string> =>
        (await paced(meter.fit(maxTokens, 300, (chars) => wellFormed(`[${clip(problem, chars)}]`))))?.text ??
        '';
      let parsed: Parsed;
      try {
        parsed = parseOptions(schema, input, 'input');
      } catch (error) {
        return explain((error as Error).message);
      }
      const chunks = await store.open(parsed.path, { scope });
      // One answer for every reason, so that it does not reveal which paths exist.
      if (!chunks) return explain('There is no artifact at this path. It may have expired.');
      const page = (source: Chunks, tokens: number): Promise<string> => run(source, parsed, tokens, meter);
      const text = await page(chunks, maxTokens);
      origins.remember(text, { path: parsed.path, page });
      const { tokens } = await capper.measure(text);
      capper.record(cap, tokens, { tokens, truncated: false });
      return text;
    };
    // `execute` does the checking, so that every framework gets the same answers.
    const validate = (value: unknown): { value: Input } => ({ value: value as Input });
    const standard = {
      version: 1 as const,
      vendor: 'nestjs-bulkhead',
      validate,
      jsonSchema: { input: copy, output: copy },
    };
    return { description, jsonSchema: copy(), inputSchema: { '~standard': standard }, execute };
  }

  return {
    read_artifact: tool(
      'read_artifact',
      'Read a range of lines from a saved output. A long range comes in pages, and each says where to continue.',
      {
        properties: {
          ...START_PROPERTIES,
          toLine: { type: 'integer', minimum: 1, description: 'The last line.' },
        },
        required: ['path'],
      },
      readInput,
      (chunks, { fromLine, fromColumn, toLine }, tokens, meter) =>
        readPage(chunks, { line: fromLine, column: fromColumn }, toLine, tokens, meter),
    ),
    search_artifact: tool(
      'search_artifact',
      'Find the lines of a saved output that match a pattern, with their line numbers.',
      {
        properties: {
          ...START_PROPERTIES,
          pattern: {
            type: 'string',
            maxLength: PATTERN_CHARS,
            description: 'A regular expression. Case is ignored.',
          },
        },
        required: ['path', 'pattern'],
      },
      searchInput,
      (chunks, { pattern, fromLine, fromColumn }, tokens, meter) =>
        search(chunks, pattern, { line: fromLine, column: fromColumn }, tokens, meter),
    ),
  };
}
