// With no pacing, a burst would wait in the event loop and be served whole, and so would a job's workers. So a call that
// pacing holds back waits whatever `maxWaitDuration` is, until there is a flood.
import type { Call } from '../model/call.js';
import type { RejectionReason } from '../model/exceptions.js';
import type { CpuAccount } from './account.js';
import { thread } from './thread.js';

/** More held work than this is a flood, and so are requests whose queue has stood for longer. */
const BURST_MS = 2000;
/** Fewer calls than this that are no requests may be a job's workers, however long each takes. */
const MAX_WORKERS = 64;
const FOR_SLOTS: readonly RejectionReason[] = ['full', 'parent-full', 'partition-full'];

/** Notes a call that cannot start for this reason, and gives its `minWaitMs`: 0 unless it is part of a burst. */
export function noteHeldCall(account: CpuAccount, call: Call, reason: RejectionReason): number {
  const { cpuFlow: flow, isRequest } = call;
  const paced = reason === 'event-loop-busy' ? account : pacedInside(account, reason);
  if (paced?.pace === undefined || flow?.account !== account || call.waiting !== 'bounded') return 0;
  const time = thread.now();
  const gapMs = paced.cost.msPerCall! / paced.part;
  if (account.waiters * gapMs > BURST_MS && (isRequest || account.waiters >= MAX_WORKERS))
    paced.isFlooded = true;
  if (isRequest && flow.waiters > 0 && time - flow.lastEmptyAt > BURST_MS) flow.floodedAt = time;
  if (paced.isFlooded || flow.floodedAt >= paced.pacedAt) return 0;
  // With room to spare, since the pace may drop meanwhile.
  return BURST_MS + 2 * (account.waiters + 1) * gapMs;
}

/** It waits only because of pacing, without which it would be running. */
export const isInBurst = ({ minWaitMs }: Call): boolean => minWaitMs > 0;

/** Calls that wait for the pace of an inner compartment keep their slots here. */
function pacedInside({ pacedCallee }: CpuAccount, reason: RejectionReason): CpuAccount | undefined {
  return pacedCallee?.host.hasWaiters() && FOR_SLOTS.includes(reason) ? pacedCallee : undefined;
}
