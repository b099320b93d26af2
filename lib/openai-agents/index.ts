export { artifactFunctionTools } from './artifact-function-tools.js';
export { budgetModelInput } from './budget-model-input.js';
