import type { ContextBulkhead } from '../context-bulkhead.js';
import { readResult } from '../hooks/offered-history.js';
import { scopedCapOptions, type CapOptions } from '../options.js';
import type { Cap, OutputCapper } from '../output-capper.js';
import { parseOptions } from '../../core/config/schema.js';
import { readOutput, type ModelOutput } from './model-output.js';
import { oldVersionError } from './old-version.js';

interface ToolResult {
  toolCallId: string;
  input: unknown;
  output: unknown;
}

interface AiTool {
  type?: string;
  execute?: (...args: unknown[]) => unknown;
  toModelOutput?: (result: ToolResult) => ModelOutput | PromiseLike<ModelOutput>;
}

/** The notice takes a few more tokens inside a JSON string than after it. */
const NOTICE_MARGIN_TOKENS = 8;

/**
 * The same AI SDK tools, with each result and each error capped on its way to the model.
 * Your own code still gets the whole result, in `toolResults`. A `scope` function gets the arguments of `execute`.
 */
export function capAiTools<Tools extends Record<string, object>>(
  context: ContextBulkhead,
  tools: Tools,
  options: Omit<CapOptions, 'tool'> = {},
): Tools {
  const parsed = parseOptions(scopedCapOptions, options, 'capAiTools');
  const capped = Object.entries(tools).map(([name, tool]: [string, AiTool]) => {
    // The provider runs it, and wants its result back as it gave it.
    if (tool.type === 'provider' && !tool.execute) return [name, tool];
    return [name, capTool(tool, context, (args) => context.capFrom({ ...parsed, tool: name }, args))];
  });
  return Object.fromEntries(capped) as Tools;
}

function capTool(tool: AiTool, context: ContextBulkhead, capFor: (args: unknown[]) => Cap): AiTool {
  const { capper, results } = context;
  /** By their input. Any other result comes from an earlier turn of a chat. */
  const capsOfCalls = new WeakMap<object, Cap>();

  const convert = async (result: ToolResult): Promise<ModelOutput> => {
    const { toolCallId, input, output: value = null } = result;
    const executed = capsOfCalls.get(Object(input) as object);
    const cap = executed ?? capFor([input, { toolCallId }]);
    const given = (await tool.toModelOutput?.(result)) ?? {
      type: typeof value === 'string' ? 'text' : 'json',
      value,
    };
    const keepsShape = tool.type === 'provider' ? 'always' : undefined;
    const { content, ...read } = readOutput(given);
    const { text, rewrite } = await readResult(
      content,
      { ...read, toolCallId, tool: cap.tool, keepsShape },
      capper,
    );
    const maxTokens = cap.maxTokens - (keepsShape ? NOTICE_MARGIN_TOKENS : 0);
    const capped = await results.cap(text, { ...cap, maxTokens }, { toolCallId, mayRepeat: !executed });
    capsOfCalls.delete(Object(input) as object);
    return rewrite(capped.text) ?? given;
  };

  // The SDK converts one result more than once, also at the same time.
  const converted = new WeakMap<object, ToolResult & { modelOutput: Promise<ModelOutput> }>();
  const toModelOutput = (result: ToolResult): Promise<ModelOutput> => {
    if (!('toolCallId' in Object(result) && 'output' in result)) throw oldVersionError('capAiTools');
    const key = Object(result.input) as object;
    const known = converted.get(key);
    if (known?.toolCallId === result.toolCallId && known.output === result.output) return known.modelOutput;
    const modelOutput = convert(result);
    converted.set(key, { ...result, modelOutput });
    return modelOutput;
  };

  // A thrown error never reaches `toModelOutput`.
  const execute = (...args: unknown[]): unknown => {
    const cap = capFor(args);
    capsOfCalls.set(Object(args[0]) as object, cap);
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
