import type { ContextAgent } from '../context/index.js';

/** The Agents SDK's `FunctionTool`. */
interface FunctionTool {
  type: 'function';
  name: string;
  description: string;
  parameters: {
    type: 'object';
    properties: Record<string, never>;
    required: string[];
    additionalProperties: false;
  };
  strict: false;
  invoke: (runContext: unknown, input: string) => Promise<string>;
  needsApproval: () => Promise<boolean>;
  isEnabled: () => Promise<boolean>;
}

/** `read_artifact` and `search_artifact` for an `Agent`'s `tools`, in the scope of `agent`. */
export function artifactFunctionTools(agent: Pick<ContextAgent, 'artifactTools'>): FunctionTool[] {
  return Object.entries(agent.artifactTools()).map(([name, { description, jsonSchema, execute }]) => ({
    type: 'function',
    name,
    description,
    parameters: jsonSchema as FunctionTool['parameters'],
    strict: false,
    // An error would end the run, where the SDK's own tools tell the model.
    invoke: async (runContext, input) => {
      try {
        return await execute(JSON.parse(input) as never, runContext);
      } catch (error) {
        return `[${name} failed: ${(error as Error).message}]`;
      }
    },
    needsApproval: async () => false,
    isEnabled: async () => true,
  }));
}
