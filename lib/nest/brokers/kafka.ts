import { isObservable, lastValueFrom, of } from 'rxjs';
import { kafkaAutoCommits, type KafkaServer } from '../internals/message-servers.js';
import type { Broker } from './broker.js';
import { Delivery, type Receiver } from './delivery.js';

/** kafkajs sends no more than one in each `heartbeatInterval`, however often it is asked. */
const HEARTBEAT_MS = 100;

interface KafkaContext {
  getHeartbeat(): () => Promise<void>;
  getTopic(): string;
  getPartition(): number;
  getMessage(): { offset: string };
  getConsumer(): { commitOffsets(offsets: object[]): Promise<void> };
}

/** One message from Kafka. Its partition waits for it, and kafkajs sends heartbeats only between messages. */
class KafkaDelivery extends Delivery {
  private heartbeats: NodeJS.Timeout | undefined = undefined;
  private onceDone: (() => void) | undefined = undefined;

  constructor(
    receiver: Receiver,
    private readonly context: KafkaContext,
    private readonly onHeld: (context: KafkaContext) => void,
  ) {
    super(receiver);
  }

  override onRequestWait(): void {
    this.stayInGroup();
  }

  /** kafkajs commits a message when this resolves, and delivers it again when it rejects. */
  override async toTransport(result: Promise<unknown>): Promise<unknown> {
    try {
      const value = await result;
      if (isObservable(value)) await lastValueFrom(value, { defaultValue: undefined });
    } catch (error) {
      await new Promise<void>((resolve) => {
        this.onceDone = resolve;
        this.review();
      });
      if (!this.aborted && !this.hasSucceededLate(error)) throw error;
    }
    // Thrown from here, so that no exception filter can turn it into a commit.
    if (this.aborted) throw this.reason;
    return of(undefined);
  }

  override review(): void {
    super.review();
    if (this.isDone) {
      clearInterval(this.heartbeats);
      this.onceDone?.();
    } else if (this.onceDone || this.jobs.some((job) => job.hasWaited)) this.stayInGroup();
  }

  protected override get canBeRedelivered(): boolean {
    return this.onceDone !== undefined || this.jobs[0]?.outcome === undefined;
  }

  /** An event that is always slow would otherwise be delivered for ever. */
  private hasSucceededLate(error: unknown): boolean {
    const [first, ...others] = this.jobs;
    return (
      (error as { code?: unknown } | undefined)?.code === 'BULKHEAD_TIMEOUT' &&
      (first!.timedOut ? first!.succeededLate : others.some((job) => job.timedOut)) &&
      others.every((job) => job.outcome === 'returned' || job.succeededLate)
    );
  }

  private stayInGroup(): void {
    if (this.heartbeats !== undefined) return;
    this.onHeld(this.context);
    const heartbeat = this.context.getHeartbeat();
    this.heartbeats = setInterval(() => {
      heartbeat().catch((error: unknown) => {
        // The group is rebalancing, which kafkajs joins only once it has this error. The partition may go elsewhere.
        if (
          this.jobs.length > 0 &&
          this.canBeRedelivered &&
          this.jobs.every((job) => job.isWaiting && !job.hasHadSlot)
        )
          this.leave(error);
      });
    }, HEARTBEAT_MS).unref();
  }
}

export function kafka(server: KafkaServer): Broker {
  const commitsItself = kafkaAutoCommits(server);
  const committed = new Set<string>();

  /** A new group starts at the end of a partition that has no offset, and so would skip a message that is left. */
  const commitStart = (context: KafkaContext): void => {
    const [topic, partition] = [context.getTopic(), context.getPartition()];
    const key = `${partition} ${topic}`;
    if (!commitsItself || committed.has(key)) return;
    committed.add(key);
    context
      .getConsumer()
      .commitOffsets([{ topic, partition, offset: context.getMessage().offset }])
      .catch(() => committed.delete(key));
  };

  return {
    deliveryOf: (context, receiver) => new KafkaDelivery(receiver, context as KafkaContext, commitStart),
    // It waits for the messages in hand, commits them and leaves the group. The producer stays, for replies.
    stop: async () => server.unwrap()[1].stop(),
  };
}
