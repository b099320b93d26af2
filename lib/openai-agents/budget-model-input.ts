import type { ContextAgent } from '../context/index.js';
import { inputItems } from './input-items.js';

/** The Agents SDK's `ModelInputData`. */
interface ModelInput<Item> {
  input: Item[];
  instructions?: string;
}

/**
 * A `callModelInputFilter` for the OpenAI Agents SDK, which holds every request to the agent's limits and caps each
 * tool result. Each run has its own history. The SDK shows a filter no usage, so each request is charged an estimate.
 */
export function budgetModelInput(
  agent: ContextAgent,
): <Item extends object>(call: { modelData: ModelInput<Item> }) => Promise<ModelInput<Item>> {
  const filter = async <Item extends object>(call: {
    modelData: ModelInput<Item>;
  }): Promise<ModelInput<Item>> => {
    const { input, instructions } = call.modelData;
    const request = await agent.prepare(inputItems, { messages: input, instructions });
    request.charge();
    return {
      input: request.messages as Item[],
      instructions: [instructions, ...request.system].filter(Boolean).join('\n\n') || instructions,
    };
  };
  // Without it the SDK copies the whole history for every request, and runs could not be told apart.
  return Object.assign(filter, { preserveInputIdentity: true });
}
