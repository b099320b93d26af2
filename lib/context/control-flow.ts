import { isError } from './error-text.js';

/** An abort, or what LangGraph throws to pause a graph. It is no failure, and must reach the caller as it is. */
export function isControlFlow(error: unknown): boolean {
  const { is_bubble_up, name, code } = Object(error) as Record<string, unknown>;
  const isAbort = isError(error) && error.constructor.name.endsWith('AbortError');
  return isAbort || is_bubble_up === true || name === 'AbortError' || code === 'ERR_CANCELED';
}

/** LangGraph's `Command`, with which a tool steers the graph. */
export interface GraphCommand {
  readonly lg_name: 'Command';
}

export function isGraphCommand(value: unknown): value is GraphCommand {
  // A plain object may be parsed from anybody's JSON, and must not pass uncapped.
  return (Object(value) as Partial<GraphCommand>).lg_name === 'Command' && value!.constructor !== Object;
}
