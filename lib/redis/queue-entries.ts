import type { Cluster, Redis } from 'ioredis';
import type { SlotRequest, StepBatcher } from './step-batcher.js';
import { Subscription } from './subscription.js';

/**
 * This process's entries in the queues that Redis keeps, one for each limit that it waits for. An entry holds the id
 * of the last attempt that was refused, and Redis publishes that id when there is room for it.
 */
export class QueueEntries {
  private readonly listeners = new Map<string, () => void>();
  private readonly attemptIdByKey = new Map<string, string>();
  private readonly subscription: Subscription;

  constructor(
    client: Redis | Cluster,
    private readonly steps: StepBatcher,
    channel: string,
  ) {
    this.subscription = new Subscription(client, channel, {
      onMessage: (attemptId) => this.listeners.get(attemptId)?.(),
      // A wake-up may have been published before the subscription began.
      onSubscribed: () => [...this.listeners.values()].forEach((onRoom) => onRoom()),
    });
  }

  /** Call this before sending the attempt, because its wake-up can arrive before its refusal. */
  listen(attemptId: string, onRoom: () => void): void {
    this.listeners.set(attemptId, onRoom);
  }

  stopListening(attemptId: string): void {
    this.listeners.delete(attemptId);
  }

  /** Call this when Redis has added or renewed this process's entry. */
  record(key: string, attemptId: string): void {
    this.forget(key);
    this.attemptIdByKey.set(key, attemptId);
    this.subscription.ensure();
  }

  /** Call this when Redis has removed the entry, if there was one. */
  forget(key: string): void {
    const attemptId = this.attemptIdByKey.get(key);
    if (attemptId === undefined) return;
    this.attemptIdByKey.delete(key);
    this.listeners.delete(attemptId);
  }

  /** Stops waiting for the key, unless a later attempt waits for it now. Redis is told only of slots. */
  async withdraw(key: string, attempt: SlotRequest): Promise<void> {
    if (this.attemptIdByKey.get(key) !== attempt.id) return;
    this.forget(key);
    const keys = attempt.keys.slice(0, attempt.keys.indexOf(key) + 1);
    if (keys.length > 0) await this.steps.send('withdraw', { ...attempt, keys });
  }

  close(): void {
    this.subscription.close();
  }
}
