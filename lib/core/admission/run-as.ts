import { types } from 'node:util';
import { checkCallOptions, toPartitionKey } from '../config/call-options.js';
import { PRIORITIES } from '../model/call.js';
import type { RunAsOptions } from '../model/options.js';
import { isAsyncIterable } from '../util/async-iterable.js';
import { replaceMethods, STEPS } from '../util/watch-calls.js';
import { contextOf, currentContext, runInContext } from './call-context.js';
import { Deadline } from './deadline.js';
import { followInContext } from './follow-in-context.js';

export function runAs<T>(options: RunAsOptions, work: () => T): T {
  checkCallOptions(options);
  const call = {
    partition: toPartitionKey(options.partition),
    plan: options.plan ?? undefined,
    priorityIndex: PRIORITIES.indexOf(options.priority ?? 'normal'),
    deadline: Deadline.of(options.deadline, undefined),
  };
  // An event or job stays one: its calls must still wait, and not for a slot that it holds itself.
  const outer = currentContext();
  const context = contextOf(call, outer?.group?.isOpen ? outer.permits : []);
  let result: T | undefined;
  // A generator makes its calls later, as it is read.
  const end = (): void => (isAsyncIterable(result) ? undefined : call.deadline?.end());
  const answer = followInContext(context, () => (result = work()), end) as T;
  if (types.isGeneratorObject(answer)) replaceMethods(answer, STEPS, (step) => runInContext(context, step));
  return answer;
}
