import type { ContextBulkhead } from '../context-bulkhead.js';
import { scopedCapOptions, type CapOptions } from '../options.js';
import type { Cap, OutputCapper } from '../output-capper.js';
import { parseOptions } from '../../core/config/schema.js';
import { outputWithText, readOutput, type ModelOutput } from './model-output.js';

interface ToolResult {
  toolCallId: string;
  input: unknown;
  output: unknown;
}

interface AiTool {
  execute?: (...args: unknown[]) => unknown;
  toModelOutput?: (result: ToolResult) => ModelOutput | PromiseLike<ModelOutput>;
}

/**
 * The same AI SDK tools, with each result and each error capped on its way to the model.
 * Your own code still gets the whole result, in `toolResults`.
 */
export function capAiTools<Tools extends Record<string, object>>(
  context: ContextBulkhead,
  tools: Tools,
  options: Omit<CapOptions, 'tool'> = {},
): Tools {
  const parsed = parseOptions(scopedCapOptions, options, 'capAiTools');
  const capped = Object.entries(tools).map(([name, tool]) => [
    name,
    capTool(tool, context.capper, context.capFrom({ ...parsed, tool: name })),
  ]);
  return Object.fromEntries(capped) as Tools;
}

function capTool(tool: AiTool, capper: OutputCapper, cap: Cap): AiTool {
  const convert = async (result: ToolResult): Promise<ModelOutput> => {
    const { output: value = null } = result;
    const given = (await tool.toModelOutput?.(result)) ?? {
      type: typeof value === 'string' ? 'text' : 'json',
      value,
    };
    const { text: whole, output } = await readOutput(given);
    const { text, truncated } = await capper.cap(whole, cap);
    return truncated ? outputWithText(output, text) : output;
  };

  // The SDK converts one result more than once, and that must not save it more than once.
  const converted = new WeakMap<object, ToolResult & { modelOutput: Promise<ModelOutput> }>();
  const toModelOutput = (result: ToolResult): Promise<ModelOutput> => {
    const key = Object(result.input) as object;
    const known = converted.get(key);
    if (known?.toolCallId === result.toolCallId && known.output === result.output) return known.modelOutput;
    const modelOutput = convert(result);
    converted.set(key, { ...result, modelOutput });
    return modelOutput;
  };

  // A thrown error never reaches `toModelOutput`.
  const execute = (...args: unknown[]): unknown => {
    try {
      const result = tool.execute!(...args);
      return isAsyncIterable(result)
        ? capStreamError(result, capper, cap)
        : capper.attempt(() => result, cap);
    } catch (error) {
      return capper.attempt(() => Promise.reject(error), cap);
    }
  };
  return { ...tool, toModelOutput, ...(tool.execute && { execute }) };
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(value);
}

async function* capStreamError(
  results: AsyncIterable<unknown>,
  capper: OutputCapper,
  cap: Cap,
): AsyncGenerator {
  try {
    yield* results;
  } catch (error) {
    throw await capper.capError(error, cap);
  }
}
