import { HttpException } from '@nestjs/common';
import type { EventJob, JobMessage } from './event-job.js';

/** `late` is the part of a shutdown in which work that has not begun might not finish. */
export type Phase = 'open' | 'stopping' | 'late';

/** What a delivery needs of the server that received it. */
export interface Receiver {
  readonly phase: Phase;
  onDone(delivery: Delivery): void;
}

/** One message, with all its handlers. This class is for sources that never deliver a message again. */
export class Delivery implements JobMessage {
  /** One for each handler of an event. A request has none. */
  readonly jobs: EventJob[] = [];
  /** Why it was left to the broker. Nothing of it may start after that. */
  reason: unknown = undefined;
  private isRequestOpen = false;
  private isReviewDue = false;
  private listeners: Set<() => void> | undefined = undefined;

  constructor(protected readonly receiver: Receiver) {}

  get aborted(): boolean {
    return this.reason !== undefined;
  }

  /** How long its guarded work has taken so far. */
  get workMs(): number {
    return Math.max(0, ...this.jobs.map((job) => job.msSinceFirstSlot));
  }

  onAbort(listener: () => void): () => void {
    const listeners = (this.listeners ??= new Set()).add(listener);
    return () => void listeners.delete(listener);
  }

  /** Looks at the end of this turn of the event loop, by when a call that follows at once has begun or waits. */
  onChange(): void {
    if (this.isReviewDue) return;
    this.isReviewDue = true;
    setImmediate(() => {
      this.isReviewDue = false;
      this.review();
    });
  }

  onRequestStart(): void {
    this.isRequestOpen = true;
  }

  onRequestEnd(): void {
    this.isRequestOpen = false;
    this.onChange();
  }

  /** A request has to wait for a slot. */
  onRequestWait(): void {}

  /** A request was answered without its handler. */
  onRequestRefused(): void {}

  /** What the transport is given for the result of an event's handlers. */
  toTransport(result: Promise<unknown>): Promise<unknown> {
    return result;
  }

  review(): void {
    if (this.canBeRedelivered && this.isBetterLeft) this.leave();
    if (this.isDone) this.receiver.onDone(this);
  }

  /** Ends the wait of its calls. Nest logs no `HttpException`. */
  leave(reason: unknown = new HttpException('The message is left to the broker.', 503)): void {
    if (this.aborted) return;
    this.reason = reason;
    this.listeners?.forEach((listener) => listener());
  }

  protected get canBeRedelivered(): boolean {
    return false;
  }

  protected get isDone(): boolean {
    return !this.isRequestOpen && this.jobs.every((job) => job.isDone);
  }

  /** A handler that has begun would run again from its start, so it gets its turn for as long as there is time. */
  private get isBetterLeft(): boolean {
    const { phase } = this.receiver;
    if (phase === 'open' || !this.jobs.some((job) => job.isWaiting)) return false;
    if (this.jobs.every((job) => job.handler === 'waiting')) return true;
    return phase === 'late' && this.jobs.every((job) => job.running === 0);
  }
}
