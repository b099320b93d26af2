import { applies } from '../limits/compartment-limits.js';
import type { Block, RemoteAttempt } from '../limits/limit.js';
import { FULL } from '../limits/slots.js';
import type { ActivePermit } from './active-permit.js';

interface Options {
  canWait: boolean;
  force: boolean;
  /** False once the call has been refused or cancelled. */
  isWanted: () => boolean;
}

/**
 * The second step of admission, for limits that are kept in a store. Call it in the step in which the permit took its
 * local limits. `done` runs within `scheduler.run`, and must start the call or undo the permit. It returns what to
 * refuse the call as if its wait ends before the answer.
 */
export function takeRemoteLimits(
  permit: ActivePermit,
  options: Options,
  done: (block: Block | undefined) => void,
): Block {
  const { node, call } = permit;
  const { scheduler } = node.context;
  const attempts: RemoteAttempt[] = [];
  for (const check of node.limits.checks)
    if (check.limit.beginRemote !== undefined && applies(check, call))
      attempts.push(check.limit.beginRemote(call));
  void acquireAll(permit, attempts, options).then((block) =>
    scheduler.run(() => {
      for (const attempt of attempts) attempt.end();
      done(block);
      scheduler.dispatch(node.queue);
    }),
  );
  return attempts[0]?.block ?? FULL;
}

/** Asks each store on the way up, until one refuses or the call is gone. */
async function acquireAll(
  permit: ActivePermit,
  attempts: RemoteAttempt[],
  { canWait, force, isWanted }: Options,
): Promise<Block | undefined> {
  const onLost = (compartment: string): void =>
    permit.abort(new Error(`The cluster lease of a call in compartment '${compartment}' was lost.`));
  for (const attempt of attempts) {
    const result = await attempt.acquire({ canWait, force, onLost });
    if ('reason' in result) return result;
    permit.addLease(result.release, result.addCost);
    if (!isWanted()) break;
  }
  return undefined;
}
