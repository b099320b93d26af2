import { types } from 'node:util';
import { contextOf, currentContext, runInContext } from '../../core/extension.js';
import { isCausedByAbort } from '../../core/model/outcome.js';
import { isAsyncIterable } from '../../core/util/async-iterable.js';
import { Unsubscription } from './admit-on-subscribe.js';
import { Refusal } from './admit.js';
import { fallBack } from './fall-back.js';
import { holdIterable } from './hold-iterable.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';
import { runAndSettle } from './run-and-settle.js';
import { followClient } from './stream-client.js';
import { replaceMethods, STEPS } from '../../core/util/watch-calls.js';

type Generator = AsyncGenerator<unknown, unknown, unknown>;

/** A call of a provider's `async *` method. It is admitted at the first `next()`, in the context of the call. */
export function asGenerator(invocation: Invocation): Generator {
  const context = currentContext();
  const reader = new Unsubscription();
  const generator = generate(invocation, reader);
  let reads = 0;
  replaceMethods(generator, STEPS, (step, name) => {
    // A generator takes these only after a read that is under way, which may be waiting for a slot.
    if (name === 'return' || (name === 'throw' && reads > 0)) reader.abort();
    reads++;
    return (runInContext(context ?? currentContext(), step) as Promise<unknown>).finally(() => reads--);
  });
  return generator;
}

async function* generate(invocation: Invocation, reader: Unsubscription): Generator {
  try {
    const result = invocation.recheck(await invocation.admit(reader));
    if (result instanceof Refusal) return yield* standIn(invocation, result);
    return yield* runAndSettle(invocation, result, hold) as Generator;
  } catch (error) {
    if (reader.aborted && isCausedByAbort(error, reader.reason)) return undefined;
    throw error;
  }
}

function hold({ response }: Invocation, permits: Permits, generator: unknown): unknown {
  holdIterable(permits, generator as Generator, followClient(response));
  return generator;
}

/** A fallback may give a stream, an array of values, one value or nothing. */
function standIn(invocation: Invocation, refusal: Refusal): Generator {
  async function* values(answering: unknown): Generator {
    const answer = await answering;
    if (isAsyncIterable(answer) || Array.isArray(answer) || types.isGeneratorObject(answer))
      return yield* answer as AsyncIterable<unknown>;
    if (answer !== undefined) yield answer;
    return undefined;
  }
  const generator = values(fallBack(invocation, refusal));
  const context = contextOf(refusal.call!);
  replaceMethods(generator, STEPS, (step) => runInContext(context, step));
  return generator;
}
