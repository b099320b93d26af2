import type { EventEmitter } from 'node:events';
import { sharedListener } from '../core/util/cancellation.js';

const shared = (event: string): ((client: EventEmitter, listener: () => void) => () => void) =>
  sharedListener<EventEmitter>((client, notify) => {
    client.on(event, notify);
    return () => client.off(event, notify);
  });

const EVENTS = {
  ready: shared('ready'),
  refresh: shared('refresh'),
  close: shared('close'),
  end: shared('end'),
};

/**
 * Listens to the user's client, and returns the function that stops. All stores on a client share one real listener
 * for each event, because Node warns of a leak past ten.
 */
export function listenTo(
  client: EventEmitter,
  listeners: Partial<Record<keyof typeof EVENTS, () => void>>,
): () => void {
  const stops = Object.entries(listeners).map(([event, listener]) =>
    EVENTS[event as keyof typeof EVENTS](client, listener),
  );
  return () => stops.forEach((stop) => stop());
}
