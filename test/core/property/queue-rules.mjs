// Rules 3 to 5 of docs/internals.md, as questions about a list of waiters.
import {
  fitsAt,
  isKeptOut,
  isWithinReservation,
  mayLeaveTokens,
  obstacleOf,
  tenantHasRoom,
} from './model.mjs';

const STANDING_MS = 100;
/** A tenant's later claims on tokens need not count. */
const MAX_CLAIMS = 8;

/**
 * Whether `queueOrder: 'adaptive'` may have put the newest of these waiters first. It goes by the clock, and the library
 * looks again only when something happens, so the oldest may still be first.
 */
export const mayBeReversed = (level) =>
  level.options.queueOrder === 'adaptive' && level.clock.now - level.lastEmptyAt >= STANDING_MS;

/** The other waiters of its compartment, tenant and priority. */
const peersOf = (call) =>
  call.level.waiters.filter(
    (other) =>
      other !== call &&
      other.tenant === call.tenant &&
      other.rank === call.rank &&
      other.sharedLevels === call.sharedLevels &&
      !isKeptOut(other),
  );

/** Whether a waiter may be the next of its tenant. */
export function mayBeNext(call) {
  if (!waiterAhead(call)) return true;
  const { level, id, stream } = call;
  const isTied = (other) => level.hasKeptOut && other.arrivedAt === call.arrivedAt;
  // One that is asking the store is out of the queue, which the model does not see.
  const isNewest =
    level.root.isClustered ||
    peersOf(call).every((other) => other.id < id || !other.hasWaited || isTied(other));
  return mayBeReversed(level) && isNewest && stream === undefined;
}

/**
 * An earlier waiter of the same compartment, tenant and priority. One that comes back from the store, or after an
 * override, is placed by its time of arrival, which only a fake clock repeats: `ifTied` says whether to count those of
 * the same millisecond.
 */
export function waiterAhead(call, ifTied = false) {
  const { id, level, arrivedAt } = call;
  return peersOf(call).find((other) =>
    (level.root.isClustered || level.hasKeptOut) && other.arrivedAt === arrivedAt ? ifTied : other.id < id,
  );
}

/** Whether it may be this waiter's turn in `level`: nothing below that level blocks it. */
function contends(waiter, level) {
  for (const below of waiter.path) {
    if (below === level) return !isKeptOut(waiter) && tenantHasRoom(waiter) && mayBeNext(waiter);
    if (!fitsAt(waiter, below)) return false;
  }
  return false;
}

/** Whether one of `waiters` may be holding back a call that fits. */
export function mayBeHeldBack(call, waiters) {
  if (waiterAhead(call, true) || (mayBeReversed(call.level) && peersOf(call).length > 0)) return true;
  if (mayLeaveTokens(call)) return true;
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

/**
 * Whether a costlier call of its tenant lacks only their tokens at the top. A waiter claims them when its turn comes,
 * which is certain to have happened only if no waiter can take a turn.
 */
function mustLeaveTokens(call) {
  const { root } = call.level;
  const { contenders, tenants } = root;
  if (call.cost === 0 || call.sharedLevels > 0 || !tenants?.get(call.tenant).bucket) return false;
  if (contenders.length > MAX_CLAIMS || contenders.some(tenantHasRoom)) return false;
  return contenders.some(
    (other) =>
      other.tenant === call.tenant &&
      other.rank === call.rank &&
      other.cost > call.cost &&
      other.path.every((level) => fitsAt(other, level) && (level === root || !level.tenants)) &&
      obstacleOf(other) === 'partition-quota-exhausted' &&
      !(isKeptOut(other) || waiterAhead(other, true) || mayBeReversed(other.level)),
  );
}

/** Whether a newcomer has a waiter before it in its own compartment: one of its tenant, or of a higher priority. */
export function mustGiveWay(call) {
  const { level, path, rank, sharedLevels } = call;
  if (mustLeaveTokens(call)) return true;
  if (path.some((above) => isWithinReservation(call, above))) return false;
  // Its tenant's first waiter may have changed to one that fits.
  if (mayBeReversed(level)) return false;
  const outranks = (other) =>
    other.rank < rank &&
    other.sharedLevels === sharedLevels &&
    contends(other, level) &&
    !mayLeaveTokens(other);
  return waiterAhead(call) !== undefined || level.waiters.some(outranks);
}

const hasDeadline = ({ deadline }) => deadline < Infinity;

function shareOfQueue(level, tenant, maxQueuedCalls) {
  const slots = level.tenantLimit(tenant);
  const byDefault =
    slots >= level.max ? Infinity : Math.max(1, Math.floor((maxQueuedCalls * slots) / level.max));
  return level.tenantLimit(tenant, 'maxQueuedCalls') ?? (slots === 0 ? 0 : byDefault);
}

/** A tenant that is paused, or whose waiters need more than its quota holds, gets no more places than are still free. */
export function mayCrowdQueue({ path, tenant }, waiters) {
  const isWaiting = (level) => waiters.some((other) => other.tenant === tenant && other.path.includes(level));
  const isHeld = (level) => level.tenants?.get(tenant).bucket || level.tenantPausedForMs(tenant) > 0;
  return path.some((level) => isHeld(level) && isWaiting(level));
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
    // A tenant's own waiters are looked for in the order of turns, where this one has no place.
    if (isShareFull && isKeptOut(other)) continue;
    if (other.rank > rank && other.rank >= (victim?.rank ?? 0)) victim = other;
  }
  return victim ?? 'full';
}
