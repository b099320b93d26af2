import type { Cluster, Redis } from 'ioredis';

const RECONNECT_AFTER_MS = 1000;

/**
 * Listens to one channel, on a connection of its own that never keeps the process alive. It does not reconnect by
 * itself, since that takes timers: waiters ask Redis again regularly, and each refusal calls `ensure`.
 */
export class Subscription {
  private connection: Redis | undefined;
  private openedAt = -Infinity;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly channel: string,
    private readonly listener: { onMessage(message: string): void; onSubscribed(): void },
  ) {}

  ensure(): void {
    if (this.connection !== undefined || performance.now() - this.openedAt < RECONNECT_AFTER_MS) return;
    this.openedAt = performance.now();
    const connection = (this.connection = this.anyNode()?.duplicate({
      lazyConnect: true,
      enableOfflineQueue: true,
      enableAutoPipelining: false,
      retryStrategy: () => null,
      sentinelRetryStrategy: () => null,
      failoverDetector: false,
      disconnectTimeout: 0,
    }));
    if (connection === undefined) return;
    const drop = (): void => {
      if (this.connection === connection) this.close();
    };
    this.client.on('end', this.close);
    connection
      .on('error', drop)
      .on('end', drop)
      .on('connect', () => connection.stream.unref())
      .on('message', (_channel: string, message: string) => this.listener.onMessage(message));
    connection.subscribe(this.channel).then(() => this.listener.onSubscribed(), drop);
  }

  readonly close = (): void => {
    this.client.off('end', this.close);
    this.connection?.disconnect();
    this.connection = undefined;
  };

  /** Redis Cluster passes each message to every node. A random one, so that a dead node is not chosen for ever. */
  private anyNode(): Redis | undefined {
    if (!('nodes' in this.client)) return this.client;
    const nodes = this.client.nodes('master');
    return nodes[Math.floor(Math.random() * nodes.length)];
  }
}
