import { createHash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import { listenTo } from './client-events.js';
import { SCRIPT_COMMANDS } from './script.js';
import { openSideConnection } from './side-connection.js';

type Argument = string | number;
type Command = (...args: Argument[]) => Promise<unknown>;
export type Script = (keys: string[], args: Argument[]) => Promise<unknown>;

const CONNECTING = new Set(['wait', 'connecting', 'connect']);
const RECONNECT_EVERY_MS = 1000;
const LOOKUP_TIMEOUT_MS = 5000;

/** Runs scripts on the user's client, and keeps that client on the primary. */
export class Connection {
  private connecting: Promise<void> | undefined;
  private reconnectedAt = -Infinity;
  private lookedUpAt = -Infinity;

  constructor(
    readonly client: Redis | Cluster,
    /** What an ACL must allow, for the error message. */
    private readonly commands = SCRIPT_COMMANDS,
  ) {}

  /** ioredis loads the script, and loads it again when Redis forgets it. */
  define(lua: string): Script {
    const { client } = this;
    // Named by content, so that two releases of this package can share a client.
    const method = `bulkhead_${createHash('sha256').update(lua).digest('hex').slice(0, 12)}`;
    client.defineCommand(method, { lua });
    // Auto-pipelining takes the number of keys for the key, and picks the wrong node. Steps are batched already.
    const ignored = new Set(client.options.autoPipeliningIgnoredCommands);
    client.options.autoPipeliningIgnoredCommands = [...ignored.add(method)];
    const command = (client as unknown as Record<string, Command>)[method]!.bind(client);
    return (keys, args) => this.run(command, keys, args);
  }

  /** Call it while Redis is down. A frozen primary closes no connection, so the client would stay with it. */
  followPrimary(): void {
    const { client } = this;
    if (client.status !== 'ready' || performance.now() - this.lookedUpAt < RECONNECT_EVERY_MS) return;
    this.lookedUpAt = performance.now();
    if ('nodes' in client) client.refreshSlotsCache();
    else if (client.options.sentinels) this.askSentinel(client);
  }

  private async run(command: Command, keys: string[], args: Argument[]): Promise<unknown> {
    // With no offline queue, the first calls after start-up would find a healthy Redis "down".
    if (!this.client.options.enableOfflineQueue && CONNECTING.has(this.client.status))
      await this.untilConnectingEnds();
    try {
      return await command(keys.length, ...keys, ...args);
    } catch (error) {
      const { message } = error as Error;
      if (message.includes('READONLY')) this.reconnect();
      // Redis does not always say which command it refused.
      if (!/NOPERM|ACL failure|user executing the script/.test(message)) throw error;
      const needs = `The ACL must allow the store's keys and ${this.commands}.`;
      throw new Error(`${needs} Redis said: ${message}`, { cause: error });
    }
  }

  /** Reconnects only if the primary has moved, because reconnecting resends the user's unanswered commands. */
  private askSentinel(client: Redis): void {
    const { stream } = client;
    const lookup = openSideConnection(client);
    setTimeout(() => lookup.disconnect(), LOOKUP_TIMEOUT_MS).unref();
    lookup.once('connect', () => {
      const { remoteAddress, remotePort } = lookup.stream;
      const isElsewhere = remoteAddress !== stream.remoteAddress || remotePort !== stream.remotePort;
      if (remotePort !== undefined && isElsewhere && client.stream === stream) this.reconnect();
      lookup.disconnect();
    });
    lookup.connect().catch(() => {});
  }

  private reconnect(): void {
    const { client } = this;
    // A Cluster follows redirections by itself, and a client that is closing must stay closed.
    if ('nodes' in client || client.status !== 'ready' || !client.stream.writable) return;
    if (performance.now() - this.reconnectedAt < RECONNECT_EVERY_MS) return;
    this.reconnectedAt = performance.now();
    client.disconnect(true);
  }

  private untilConnectingEnds(): Promise<void> {
    const { client } = this;
    return (this.connecting ??= new Promise((resolve) => {
      const finish = (): void => {
        stopListening();
        this.connecting = undefined;
        resolve();
      };
      const stopListening = listenTo(client, { ready: finish, close: finish, end: finish });
      if (client.status === 'wait') client.connect().catch(() => {});
    }));
  }
}
