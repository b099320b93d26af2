import type { Cancellation } from '../util/cancellation.js';
import type { CpuFlow } from './cpu-flow.js';
import type { Priority } from './options.js';

/** A call's `priorityIndex` is its place here: the lower, the sooner. */
export const PRIORITIES: readonly Priority[] = ['critical', 'normal', 'low'];
export const CRITICAL = 0;
export const NORMAL = 1;
export const LOW = 2;

/**
 * How a call waits when there is no room.
 * - `bounded`: as `maxWaitDuration` and `maxQueuedCalls` allow.
 * - `item`: with no deadline. It is the one item that `map` has pulled from its source, or a paced worker's.
 * - `field`: with no deadline, in the backlog. It is one of many calls of a request that has had a slot already.
 * - `job`: in the backlog, for as long as it takes, an open circuit included. It has no caller to tell.
 */
export type Waiting = 'bounded' | 'item' | 'field' | 'job';

/** A call's options, checked and complete. */
export interface Call {
  readonly partition: string | undefined;
  readonly plan: string | undefined;
  readonly priorityIndex: number;
  readonly weight: number;
  readonly cost: number;
  readonly cancellation: Cancellation | undefined;
  readonly waiting: Waiting;
  /** It is a client's own call of a handler, which shutdown refuses first. */
  readonly isRequest: boolean;
  /** It waits in the backlog, inside a call whose slots are not given back until this one has run. */
  readonly isInner: boolean;
  /** How many compartments, from the top of its hierarchy down, it shares with a call around it. It takes nothing there. */
  readonly sharedLevels: number;
  /** It is one of many items of a `map`, which start in the order of arrival. */
  readonly keepsOrder: boolean;
  /** Set as it arrives, with `eventLoop`. */
  readonly cpuFlow: CpuFlow | undefined;
  /** It may wait this long whatever `maxWaitDuration` is, since without `eventLoop` it would have run. */
  readonly minWaitMs: number;
}

/** Events, jobs and fields wait in a backlog apart from other calls, so that they cannot crowd those out. */
export function isBacklog({ waiting }: Call): boolean {
  return waiting === 'job' || waiting === 'field';
}
