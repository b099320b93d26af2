import { Delivery, type Receiver } from './delivery.js';
import type { EventJob } from './event-job.js';

/** What a delivery needs of the consumer that it came from. */
export interface Acks {
  /** Nest's default, with which the application settles nothing. */
  readonly areAutomatic: boolean;
  readonly queueOutlivesUs: boolean;
  /** The events that wait in memory only, because they were settled before they had to wait. */
  readonly settledWaiters: Set<Delivery>;
  isUnsettled(tag: number): boolean;
  settle(tag: number, how: Settlement): void;
  onPastWaiting(tag: number): void;
}

export type Settlement = 'ack' | 'requeue' | 'discard';

/** A handler that has not asked for a slot by then is acked, long before `consumer_timeout`. */
const LONG_RUN_MS = 60_000;

/** One message from RabbitMQ. It stays unsettled while it waits, which keeps it and those behind it in the queue. */
export class RabbitDelivery extends Delivery {
  /** What the application asked for. */
  private wanted: Settlement | undefined = undefined;
  private acksAtEnd = false;
  private hasRunLong = false;
  private readonly longRun: NodeJS.Timeout;

  constructor(
    receiver: Receiver,
    private readonly acks: Acks,
    private readonly tag: number,
  ) {
    super(receiver);
    // It may never ask for a slot, and must then not count as waiting.
    this.onChange();
    this.longRun = setTimeout(() => {
      this.hasRunLong = true;
      this.review();
    }, LONG_RUN_MS).unref();
  }

  /** The application has settled this very message. */
  request(how: Settlement): void {
    this.wanted ??= how;
    if (this.jobs.length === 0) this.review();
    else this.onChange();
  }

  /** The application has settled all messages up to a later one. It cannot have meant one that has yet to run. */
  requestWithOthers(how: Settlement): void {
    if (!this.jobs.some((job) => job.isWaiting)) this.request(how);
    else if (how === 'ack') this.ackAtEnd();
  }

  ackAtEnd(): void {
    this.acksAtEnd = true;
  }

  override onRequestStart(): void {
    super.onRequestStart();
    if (this.acks.areAutomatic) this.request('ack');
  }

  /** Its sender has the answer and decides. Requeued, it would run behind the sender's back. */
  override onRequestRefused(): void {
    this.ackAtEnd();
  }

  override review(): void {
    const { acks, tag } = this;
    const isWaiting = this.jobs.some((job) => job.isWaiting);
    if (!isWaiting) acks.onPastWaiting(tag);
    // The handler of a message that is left sees an error, and must not settle it for that.
    const how = isWaiting || this.aborted ? undefined : this.settlement;
    if (how !== undefined) acks.settle(tag, how);
    if (isWaiting && !acks.isUnsettled(tag)) acks.settledWaiters.add(this);
    else acks.settledWaiters.delete(this);
    if (this.isDone) clearTimeout(this.longRun);
    super.review();
  }

  protected override get canBeRedelivered(): boolean {
    return this.acks.queueOutlivesUs && this.acks.isUnsettled(this.tag);
  }

  private get settlement(): Settlement | undefined {
    const { acks, jobs, wanted } = this;
    const isPastWaiting = (job: EventJob): boolean => job.handler === 'admitted' || job.outcome !== undefined;
    // Where events wait after they were settled, as for a second provider, the whole backlog would move into memory.
    const mayWaitLater = acks.settledWaiters.size > 0 || this.receiver.phase !== 'open';
    if (mayWaitLater && !jobs.every(isPastWaiting)) return undefined;
    if (wanted !== undefined) return wanted;
    if (acks.areAutomatic) {
      const hasStarted = this.hasRunLong || jobs.some((job) => job.hasHadSlot) || jobs.every(isPastWaiting);
      return hasStarted ? 'ack' : undefined;
    }
    const needsAck = jobs.some((job) => job.needsAck);
    const isAcked = (this.acksAtEnd || needsAck) && jobs.every((job) => job.outcome === 'returned');
    return isAcked && this.isDone ? 'ack' : undefined;
  }
}
