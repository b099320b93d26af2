// Rules 3 to 5 of docs/options.md, as questions about a list of waiters.
import { fitsAt, isWithinReservation, tenantHasRoom } from './model.mjs';

/**
 * An earlier waiter of the same compartment, tenant and priority. One that comes back from the store is placed by its
 * time of arrival, which only a fake clock repeats: `ifTied` says whether to count those of the same millisecond.
 */
export function waiterAhead(call, ifTied = false) {
  const { id, level, tenant, rank, sharedLevels, arrivedAt } = call;
  return level.waiters.find((other) => {
    if (other === call || other.tenant !== tenant || other.rank !== rank) return false;
    const isTied = level.root.isClustered && other.arrivedAt === arrivedAt;
    return other.sharedLevels === sharedLevels && (isTied ? ifTied : other.id < id);
  });
}

/** Whether it may be this waiter's turn in `level`: nothing below that level blocks it. */
function contends(waiter, level) {
  for (const below of waiter.path) {
    if (below === level) return tenantHasRoom(waiter) && !waiterAhead(waiter);
    if (!fitsAt(waiter, below)) return false;
  }
  return false;
}

/** Whether one of `waiters` may be holding back a call that fits. */
export function mayBeHeldBack(call, waiters) {
  if (waiterAhead(call, true)) return true;
  return call.path.some((level, index) =>
    waiters.some((other) => {
      if (other === call || other.rank > call.rank || other.sharedLevels !== call.sharedLevels) return false;
      if (!contends(other, level)) return false;
      if (!isWithinReservation(call, level)) return !fitsAt(other, level);
      // A compartment puts forward one waiter at a time, which may be too heavy for the reservation.
      const canPass = isWithinReservation(other, level) && fitsAt(other, level);
      return other.path.includes(call.path[index - 1]) && !canPass;
    }),
  );
}

/** Whether a newcomer has a waiter before it in its own compartment: one of its tenant, or of a higher priority. */
export function mustGiveWay(call) {
  const { level, path, rank, sharedLevels } = call;
  if (path.some((above) => isWithinReservation(call, above))) return false;
  const outranks = (other) =>
    other.rank < rank && other.sharedLevels === sharedLevels && contends(other, level);
  return waiterAhead(call) !== undefined || level.waiters.some(outranks);
}

const hasDeadline = ({ deadline }) => deadline < Infinity;

function shareOfQueue(level, tenant, maxQueuedCalls) {
  const slots = level.tenantLimit(tenant);
  const byDefault =
    slots >= level.max ? Infinity : Math.max(1, Math.floor((maxQueuedCalls * slots) / level.max));
  return level.tenantLimit(tenant, 'maxQueuedCalls') ?? (slots === 0 ? 0 : byDefault);
}

/** 'free', 'full', or the waiter that the call displaces. */
export function roomInQueue(call, waiters) {
  const { level, path, tenant, rank, sharedLevels } = call;
  const { maxQueuedCalls } = level.options;
  const isShareFull = path.some((above) => {
    if (!above.partitions) return false;
    const ofTenant = waiters.filter(
      (other) => other.tenant === tenant && hasDeadline(other) && other.path.includes(above),
    );
    return ofTenant.length >= shareOfQueue(above, tenant, maxQueuedCalls);
  });
  const queued = level.waiters.filter(hasDeadline);
  if (!isShareFull && queued.length < maxQueuedCalls) return 'free';
  let victim;
  for (const other of queued) {
    if (isShareFull && (other.tenant !== tenant || other.sharedLevels !== sharedLevels)) continue;
    if (other.rank > rank && other.rank >= (victim?.rank ?? 0)) victim = other;
  }
  return victim ?? 'full';
}
