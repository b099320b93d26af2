import * as v from 'valibot';
import type { ContextBulkhead } from '../context-bulkhead.js';
import { capResult } from '../mcp-result.js';
import { capEntries, type CapOptions } from '../options.js';
import type { OutputSchema } from '../trim-structured.js';
import { optionsObject, parseOptions } from '../../core/config/schema.js';

/** Options of `capMcpTool`. */
export interface McpCapOptions extends CapOptions {
  /** The tool's output schema, such as a `z.object`. A shortened `structuredContent` is checked against it. */
  outputSchema?: OutputSchema;
}

const mcpCapOptions = optionsObject({
  ...capEntries,
  outputSchema: v.optional(
    v.custom<OutputSchema>(
      (input) => '~standard' in Object(input),
      'must be a Standard Schema, such as z.object(…)',
    ),
  ),
});

/**
 * Wraps a function that gives an MCP tool result: a server's tool handler, or a call to `client.callTool`.
 * The result is held to the cap, and so is the message of an error that it throws.
 */
export function capMcpTool<Args extends unknown[], Result extends object>(
  context: ContextBulkhead,
  handler: (...args: Args) => Result | Promise<Result>,
  options: McpCapOptions = {},
): (...args: Args) => Promise<Result> {
  const { outputSchema, ...parsed } = parseOptions(mcpCapOptions, options, 'capMcpTool');
  const { capper } = context;
  return async (...args) => {
    const cap = context.capFrom(parsed, args);
    return (await capResult(
      await capper.attempt(() => handler(...args), cap),
      capper,
      cap,
      outputSchema,
    )) as Result;
  };
}
