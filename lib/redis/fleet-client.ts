import type { Redis } from 'ioredis';
import { FLEET_STORE_TIMEOUT_MS } from '../core/model/fleet-store.js';
import { Connection, type Script } from './connection.js';
import { FLEET_COMMANDS } from './fleet-scripts.js';
import { openSideConnection } from './side-connection.js';

type Arguments = Parameters<Script>[1];

const DISCONNECTED = new Set(['reconnecting', 'close', 'end']);

/**
 * Sends one process's commands for the fleet. After an outage the user's client may take long to try again, or to
 * notice that its connection is dead. Until it answers, each command gets a connection of its own.
 */
export class FleetClient {
  private readonly scripts = new Map<string, Script>();
  private unansweredPolls = 0;

  constructor(
    private readonly connection: Connection,
    private readonly keys: string[],
  ) {}

  /** Runs the script that is sent regularly, whose answers tell whether the user's client works. */
  poll(lua: string, args: Arguments): Promise<unknown> {
    if (this.unansweredPolls++ > 0) this.connection.followPrimary();
    const answer = this.runOnClient(lua, args).then((result) => ((this.unansweredPolls = 0), result));
    return this.bypassesClient ? Promise.any([answer, this.run(lua, args)]).catch(() => answer) : answer;
  }

  run(lua: string, args: Arguments): Promise<unknown> {
    if (!this.bypassesClient) return this.runOnClient(lua, args);
    return this.onSideConnection((side) => side.define(lua)(this.keys, args));
  }

  async runOnClient(lua: string, args: Arguments): Promise<unknown> {
    const { connection, scripts } = this;
    // It would hold the command until Redis is back.
    if (DISCONNECTED.has(connection.client.status)) throw new Error('The Redis client is not connected.');
    if (!scripts.has(lua)) scripts.set(lua, connection.define(lua));
    return scripts.get(lua)!(this.keys, args);
  }

  publish(channel: string, message: string): Promise<unknown> {
    const send = ({ client }: Connection): Promise<unknown> => client.publish(channel, message);
    return this.bypassesClient ? this.onSideConnection(send) : send(this.connection);
  }

  /** A Cluster tries again soon enough by itself, and a client that has ended must stay closed. */
  private get bypassesClient(): boolean {
    const { client } = this.connection;
    return this.unansweredPolls > 1 && client.status !== 'end' && !('nodes' in client);
  }

  private async onSideConnection(send: (side: Connection) => Promise<unknown>): Promise<unknown> {
    const side = openSideConnection(this.connection.client as Redis);
    const timer = setTimeout(() => side.disconnect(), FLEET_STORE_TIMEOUT_MS).unref();
    try {
      return await send(new Connection(side, FLEET_COMMANDS));
    } finally {
      clearTimeout(timer);
      side.disconnect();
    }
  }
}
