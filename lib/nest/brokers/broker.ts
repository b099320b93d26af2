import type { Delivery, Receiver } from './delivery.js';

/** How many events a source may have waiting in memory before it is held back. */
export const MAX_HELD_EVENTS = 10_000;

/** What differs between transports. A custom one has none of it. */
export interface Broker {
  /** `context` is the one that Nest gives to the message's handlers. */
  deliveryOf?(context: unknown, receiver: Receiver): Delivery | undefined;
  /** Stops taking messages, and leaves the connection open for acks and replies. */
  stop?(requestsEnded: () => Promise<void>): Promise<unknown>;
  /** Resolves when the acks and replies that were given to the client are sent. */
  flush?(): Promise<unknown>;
}
