import type { Cluster, Redis } from 'ioredis';
import type { Slots, Steps } from './steps.js';
import { Subscription } from './subscription.js';

/**
 * This process's places in the lines that Redis keeps, one for each limit that it waits for. A place carries the
 * ticket of the last attempt that was refused, and Redis publishes that ticket when the place's turn comes.
 */
export class Places {
  private readonly listeners = new Map<string, () => void>();
  private readonly ticketByKey = new Map<string, string>();
  private readonly subscription: Subscription;

  constructor(
    client: Redis | Cluster,
    private readonly steps: Steps,
    channel: string,
  ) {
    this.subscription = new Subscription(client, channel, {
      onMessage: (ticket) => this.listeners.get(ticket)?.(),
      // A turn may have been called while nobody listened.
      onSubscribed: () => [...this.listeners.values()].forEach((onRoom) => onRoom()),
    });
  }

  /** Before the attempt is sent, because the call of its turn can overtake its refusal. */
  listen(ticket: string, onRoom: () => void): void {
    this.listeners.set(ticket, onRoom);
  }

  stopListening(ticket: string): void {
    this.listeners.delete(ticket);
  }

  /** Redis has given this process a place, or let it keep the one it had. */
  stand(key: string, ticket: string): void {
    this.forget(key);
    this.ticketByKey.set(key, ticket);
    this.subscription.ensure();
  }

  /** Redis has removed the place, if there was one. */
  forget(key: string): void {
    const ticket = this.ticketByKey.get(key);
    if (ticket === undefined) return;
    this.ticketByKey.delete(key);
    this.listeners.delete(ticket);
  }

  /** Leaves the line of the last of the keys, unless a later attempt has taken the place over. */
  async withdraw(attempt: Slots): Promise<void> {
    const key = attempt.keys.at(-1)!;
    if (this.ticketByKey.get(key) !== attempt.id) return;
    this.forget(key);
    await this.steps.send('withdraw', attempt);
  }

  close(): void {
    this.subscription.close();
  }
}
