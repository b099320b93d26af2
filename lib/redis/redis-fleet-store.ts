import { createHash } from 'node:crypto';
import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { optionsObject, parseOptions } from '../core/config/schema.js';
import {
  FLEET_STORE_TIMEOUT_MS,
  type FleetConnection,
  type FleetMember,
  type FleetSnapshot,
  type FleetStore,
} from '../core/model/fleet-store.js';
import { withTimeout } from '../core/util/promises.js';
import { Connection } from './connection.js';
import { FleetClient } from './fleet-client.js';
import { ASK, FLEET_COMMANDS, FLEET_KEYS, LEAVE, READ, WRITE } from './fleet-scripts.js';
import { Subscription } from './subscription.js';
import { checkClient, prefixOption } from './store-options.js';

/** The options of `RedisFleetStore`. */
export interface RedisFleetStoreOptions {
  /** Starts every key and channel. Processes with the same prefix are one fleet. Default `'bulkhead'`. */
  prefix?: string;
}

const optionsSchema = optionsObject({
  prefix: prefixOption,
});

const SUBSCRIBE_TIMEOUT_MS = 300;

/** Shares overrides, pauses and status through Redis, with tenants' keys in clear. The client stays yours, and is never closed. */
export class RedisFleetStore implements FleetStore {
  private readonly connection: Connection;
  private readonly base: string;

  constructor(client: Redis | Cluster, options: RedisFleetStoreOptions = {}) {
    checkClient(client, 'RedisFleetStore');
    this.base = `${parseOptions(optionsSchema, options, 'RedisFleetStore').prefix}:${FLEET_KEYS}`;
    this.connection = new Connection(client, FLEET_COMMANDS);
  }

  /** Called by the registry. */
  join(member: FleetMember): FleetConnection {
    return new RedisFleetConnection(this.connection, this.base, member);
  }
}

class RedisFleetConnection implements FleetConnection {
  private readonly client: FleetClient;
  /** Begins the name of each channel. */
  private readonly channels: string;
  private readonly news: string;
  private readonly subscription: Subscription;
  private readonly questions = new Map<string, (report: string) => void>();
  private asked = 0;
  private firstSubscription: Promise<void> | undefined;
  private onFirstSubscribed: (() => void) | undefined;
  private isClosed = false;

  constructor(
    connection: Connection,
    base: string,
    private readonly member: FleetMember,
  ) {
    const { db = 0, keyPrefix = '' } = connection.client.options as RedisOptions;
    this.client = new FleetClient(connection, [`${base}:state`, `${base}:processes`]);
    // These two keep fleets' keys apart, but Redis and ioredis apply neither to a channel.
    this.channels = `${base}:${db}:${keyPrefix}`;
    this.news = `${this.channels}:news`;
    this.subscription = new Subscription(connection.client, [this.news, `${this.channels}:to:${member.id}`], {
      onMessage: (message) => this.receive(message),
      onSubscribed: () => {
        this.onFirstSubscribed?.();
        // A change may have been published before the subscription began.
        member.onChange();
      },
    });
  }

  async read(knownRevision: string): Promise<FleetSnapshot> {
    const answer = await this.client.poll(READ, [knownRevision, this.isClosed ? '' : this.member.id]);
    await this.listen();
    const [seconds, microseconds, revision, text] = answer as [string, string, string, string];
    return { time: Number(seconds) * 1000 + Number(microseconds) / 1000, revision, text };
  }

  async write(text: string, { revision, time }: FleetSnapshot): Promise<boolean> {
    const digest = createHash('sha256').update(text).digest('base64url');
    const deadline = Math.floor(time) + FLEET_STORE_TIMEOUT_MS;
    return Number(await this.client.run(WRITE, [revision, digest, text, deadline, this.news])) === 1;
  }

  async ask(onReport: (report: string) => void, signal: AbortSignal): Promise<string[]> {
    const question = String(++this.asked);
    this.questions.set(question, onReport);
    signal.addEventListener('abort', () => this.questions.delete(question));
    await this.listen();
    return (await this.client.run(ASK, [this.news, `ask ${this.member.id} ${question}`])) as string[];
  }

  close(): void {
    this.isClosed = true;
    this.subscription.close();
    this.client.runOnClient(LEAVE, [this.member.id]).catch(() => {});
  }

  /** The first call waits for the subscription, so that a process which is ready can ask and be asked. */
  private async listen(): Promise<void> {
    if (this.isClosed) return;
    this.subscription.ensure();
    await (this.firstSubscription ??= withTimeout(
      new Promise<void>((resolve) => (this.onFirstSubscribed = resolve)),
      SUBSCRIBE_TIMEOUT_MS,
      () => {},
    ));
  }

  private receive(message: string): void {
    const [start = '', type, first = ''] = /^(\w+) ?(\S*) ?/.exec(message) ?? [];
    const rest = message.slice(start.length);
    if (type === 'changed') this.member.onChange();
    else if (type === 'report') this.questions.get(first)?.(rest);
    else if (type === 'ask' && first !== this.member.id) this.answer(first, rest).catch(() => {});
  }

  private async answer(asker: string, question: string): Promise<void> {
    await this.client.publish(`${this.channels}:to:${asker}`, `report ${question} ${this.member.report()}`);
  }
}
