import type { FleetConnection, FleetSnapshot } from '../model/fleet-store.js';
import { now } from '../util/clock.js';

/** The store of a fleet of one process. */
export class MemoryFleetStore implements FleetConnection {
  /** So that a change of the system's time moves no `ttl`. */
  private readonly timeOrigin = Date.now() - now();
  private writes = 0;
  private text: string | undefined;

  async read(): Promise<FleetSnapshot> {
    return { time: this.timeOrigin + now(), revision: String(this.writes || ''), text: this.text };
  }

  async write(text: string): Promise<boolean> {
    this.writes++;
    this.text = text;
    return true;
  }

  async ask(): Promise<string[]> {
    return [];
  }

  close(): void {}
}
