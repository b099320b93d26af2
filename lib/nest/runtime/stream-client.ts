// Finds the HTTP client that a provider's stream is for, without turning AsyncLocalStorage on.
import type { ServerResponse } from 'node:http';
import { currentContext, type CallContext } from '../../core/extension.js';
import { watchAnswers } from '../internals/http-answers.js';
import { hasHungUp, isResponse, rawOf } from '../transports/http-response.js';
import { currentResponse } from './current-request.js';

const RESPONSE = Symbol('response');
type RouteContext = CallContext & { [RESPONSE]?: ServerResponse };

let running: ServerResponse | undefined;
let answered: ServerResponse[] | undefined;
let isWatchingAnswers = false;

/** The response of the handler that is running, until its first `await`. */
export const runningResponse = (): ServerResponse | undefined => running;

/** Calls a handler. If it has a context, that keeps the response past the first `await`. */
export function callForResponse(response: ServerResponse | undefined, handler: () => unknown): unknown {
  if (response === undefined) return handler();
  const context: RouteContext | undefined = currentContext();
  if (context !== undefined) context[RESPONSE] = response;
  const outer = running;
  running = response;
  try {
    return handler();
  } finally {
    running = outer;
  }
}

/** For a stream that has just been returned, gives what tells whether its client has hung up. */
export function followClient(calledFor: ServerResponse | undefined): () => boolean {
  const context: RouteContext | undefined = currentContext();
  const response = calledFor ?? context?.[RESPONSE] ?? currentResponse();
  if (response !== undefined) return () => hasHungUp(response);
  const responses = answeredInThisTick();
  return () => responses.length > 0 && responses.every(hasHungUp);
}

/** A handler that passes a stream on is answered in the tick in which it got it. The list fills until that ends. */
function answeredInThisTick(): ServerResponse[] {
  if (!isWatchingAnswers) watchAnswers((response) => isResponse(response) && answered?.push(rawOf(response)));
  isWatchingAnswers = true;
  if (answered === undefined) process.nextTick(() => (answered = undefined));
  return (answered ??= []);
}
