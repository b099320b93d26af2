import type { Cluster, Redis } from 'ioredis';
import { listenTo } from './client-events.js';
import { openSideConnection } from './side-connection.js';

const CHECK_EVERY_MS = 1000;
const SILENCE_MS = 2000;

/**
 * Listens to channels, on a connection of its own that follows the client to a new primary. It needs no timers:
 * waiters ask Redis again regularly, and each refusal calls `ensure`.
 */
export class Subscription {
  private connection: Redis | undefined;
  private checkedAt = -Infinity;
  private hasAnswered = false;
  private stopListening: (() => void) | undefined;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly channels: string | string[],
    private readonly listener: { onMessage(message: string): void; onSubscribed(): void },
  ) {}

  /** Opens the connection, or checks that it still answers: a frozen server closes nothing. */
  ensure(): void {
    const elapsedMs = performance.now() - this.checkedAt;
    if (elapsedMs < CHECK_EVERY_MS) return;
    if (this.connection !== undefined && this.hasAnswered) this.subscribe(this.connection);
    else if (this.connection === undefined || elapsedMs >= SILENCE_MS) this.open();
  }

  readonly close = (): void => {
    this.stopListening?.();
    this.stopListening = undefined;
    this.disconnect();
  };

  private readonly open = (): void => {
    this.disconnect();
    this.stopListening ??= listenTo(this.client, { ready: this.open, end: this.close });
    const node = this.anyNode();
    if (node === undefined) return;
    const connection = (this.connection = openSideConnection(node));
    connection
      .on('error', () => this.drop(connection))
      .on('end', () => this.drop(connection))
      .on('message', (_channel: string, message: string) => this.listener.onMessage(message));
    this.subscribe(connection, () => this.listener.onSubscribed());
  };

  private subscribe(connection: Redis, onAnswer?: () => void): void {
    this.checkedAt = performance.now();
    this.hasAnswered = false;
    connection.subscribe(...[this.channels].flat()).then(
      () => {
        this.hasAnswered ||= this.connection === connection;
        onAnswer?.();
      },
      () => this.drop(connection),
    );
  }

  private drop(connection: Redis): void {
    if (this.connection === connection) this.disconnect();
  }

  private disconnect(): void {
    this.connection?.disconnect();
    this.connection = undefined;
  }

  /** Redis Cluster passes each message to every node. A random one, so that a dead node is not chosen for ever. */
  private anyNode(): Redis | undefined {
    if (!('nodes' in this.client)) return this.client;
    const nodes = this.client.nodes('master');
    return nodes[Math.floor(Math.random() * nodes.length)];
  }
}
