import { trace, type Attributes } from '@opentelemetry/api';
import type { CallEvent } from '../core/model/events.js';

/** Notes on the call's active span what the bulkhead did to it. A call that simply ran gets no note. */
export function noteOnSpan(event: CallEvent): void {
  switch (event.type) {
    case 'admitted':
      if (event.waitedMs > 0) note('bulkhead.waited', event, { waited_ms: event.waitedMs });
      return;
    case 'rejected':
      return note('bulkhead.rejected', event, { waited_ms: event.waitedMs, reason: event.reason });
    case 'cancelled':
      return note('bulkhead.cancelled', event, { waited_ms: event.waitedMs });
    case 'would-reject':
      return note('bulkhead.would_reject', event, { reason: event.reason });
    case 'timed-out':
      return note('bulkhead.timed_out', event);
  }
}

function note(name: string, { compartment }: CallEvent, attributes?: Attributes): void {
  const span = trace.getActiveSpan();
  if (span?.isRecording()) span.addEvent(name, { compartment, ...attributes });
}
