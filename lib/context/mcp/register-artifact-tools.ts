import type { ArtifactTool } from '../artifacts/artifact-tools.js';
import type { ContextBulkhead } from '../context-bulkhead.js';
import type { CapOptions } from '../options.js';

/** An `McpServer` of version 1 or 2 of the MCP SDK. */
interface McpServer {
  registerTool(name: string, config: never, handler: never): unknown;
}

/**
 * Adds `read_artifact` and `search_artifact` to an MCP server, whose clients cannot open its artifacts themselves.
 * A `scope` function gets the arguments of a tool's handler.
 */
export function registerArtifactTools(
  server: McpServer,
  context: ContextBulkhead,
  options: Omit<CapOptions, 'tool'> = {},
): void {
  const tools = Object.entries(context.artifactTools(options)) as [string, ArtifactTool<unknown>][];
  for (const [name, tool] of tools) {
    const { description, execute } = tool;
    const config = { description, inputSchema: inputSchemaOf(tool), annotations: { readOnlyHint: true } };
    const handler = async (input: unknown, extra: unknown): Promise<object> => ({
      content: [{ type: 'text', text: await execute(input, extra) }],
    });
    server.registerTool(name, config as never, handler as never);
  }
}

/**
 * Version 2 takes a Standard Schema. Version 1 takes only zod's, so this also has the part of zod 4's core interface
 * that it uses, and this entry need not load zod. Either way `execute` checks the input.
 */
function inputSchemaOf({ inputSchema }: ArtifactTool<unknown>): object {
  const _zod = {
    def: { type: 'object', shape: {} },
    run: (payload: unknown) => payload,
    toJSONSchema: inputSchema['~standard'].jsonSchema.input,
  };
  return { ...inputSchema, _zod };
}
