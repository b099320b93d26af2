import { isBacklog, type Call } from '../model/call.js';

/**
 * Waiters that cannot hold each other back are in separate queues: by how many levels they share with a call around
 * them, and within that as requests, inner calls of the backlog, and the rest of the backlog.
 */
export const REQUESTS = 0;
export const INNER = 1;
export const BACKLOG = 2;
export const QUEUES_PER_LEVEL = 3;

export const keyOf = (call: Call): number =>
  call.sharedLevels * QUEUES_PER_LEVEL + (call.isInner ? INNER : isBacklog(call) ? BACKLOG : REQUESTS);
