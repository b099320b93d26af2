import { createHash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';

type Argument = string | number;
type Command = (...args: Argument[]) => Promise<unknown>;

const CONNECTING = new Set(['wait', 'connecting', 'connect']);
const CONNECTING_ENDS = ['ready', 'close', 'end'];

/** Runs a script on the user's client. ioredis loads it, and loads it again when Redis forgets it. */
export class ScriptRunner {
  private readonly command: Command;
  private connecting: Promise<void> | undefined;

  constructor(
    private readonly client: Redis | Cluster,
    lua: string,
  ) {
    // Named by content, so that two releases of this package can share a client.
    const method = `bulkhead_${createHash('sha256').update(lua).digest('hex').slice(0, 12)}`;
    client.defineCommand(method, { lua });
    this.command = (client as unknown as Record<string, Command>)[method]!.bind(client);
  }

  async run(keys: string[], args: Argument[]): Promise<unknown> {
    // With no offline queue, the first calls after start-up would find a healthy Redis "down".
    if (!this.client.options.enableOfflineQueue && CONNECTING.has(this.client.status))
      await this.untilConnectingEnds();
    return this.command(keys.length, ...keys, ...args);
  }

  private untilConnectingEnds(): Promise<void> {
    const { client } = this;
    return (this.connecting ??= new Promise((resolve) => {
      const finish = (): void => {
        for (const event of CONNECTING_ENDS) client.off(event, finish);
        this.connecting = undefined;
        resolve();
      };
      for (const event of CONNECTING_ENDS) client.on(event, finish);
      if (client.status === 'wait') client.connect().catch(() => {});
    }));
  }
}
