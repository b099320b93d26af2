import type { Type } from '@nestjs/common';

/**
 * What calls a method that has no caller to tell.
 * - `emitter`: `emit` or `emitAsync`.
 * - `bus`: a publisher that never waits for it.
 * - `queue`: a queue's worker.
 * - `once`: a timer or a notification that does not come again.
 * - `repeating`: a schedule, whose next turn makes up for one that is skipped.
 */
export type JobKind = 'emitter' | 'bus' | 'queue' | 'once' | 'repeating';

/** By the metadata that the decorators write, so that none of their packages is loaded. */
const MARKS: { kind: JobKind; mark: string; classMethod?: string }[] = [
  { kind: 'emitter', mark: 'EVENT_LISTENER_METADATA' },
  { kind: 'bus', mark: '__eventsHandler__', classMethod: 'handle' },
  { kind: 'queue', mark: 'bullmq:processor_metadata', classMethod: 'process' },
  { kind: 'queue', mark: 'bull:module_queue_process' },
  { kind: 'once', mark: 'bullmq:worker_events_metadata' },
  { kind: 'once', mark: 'bullmq:queue_events_metadata' },
  { kind: 'once', mark: 'bull:module_on_queue_event' },
  { kind: 'once', mark: 'SCHEDULE_TIMEOUT_OPTIONS' },
  { kind: 'repeating', mark: 'SCHEDULE_CRON_OPTIONS' },
  { kind: 'repeating', mark: 'SCHEDULE_INTERVAL_OPTIONS' },
];

/** One method may be of several kinds. `key` must name a method. */
export function jobKindsOf(type: Type, key: string): JobKind[] {
  const method: unknown = type.prototype[key];
  if (typeof method !== 'function') return [];
  return MARKS.filter(({ mark, classMethod }) =>
    classMethod === undefined
      ? Reflect.hasMetadata(mark, method)
      : key === classMethod && Reflect.hasMetadata(mark, type),
  ).map(({ kind }) => kind);
}

/** Whether its calls wait with no deadline: a listener or a queue's processor, but not `@Cron` or `@Interval`. */
export function isJobMethod(type: Type, key: string): boolean {
  const kinds = jobKindsOf(type, key);
  return kinds.length > 0 && !kinds.includes('repeating');
}
