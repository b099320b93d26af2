import { thread } from './thread.js';

/**
 * Node accepts one connection in each turn of the loop. A flood of new connections, as from a proxy without
 * keep-alive, so waits in the kernel and makes no timer late. It shows as a connection in every turn.
 */
export class AcceptQueue {
  private standingSince: number | undefined;
  private hasAccepted = false;

  get isStanding(): boolean {
    return this.standingSince !== undefined;
  }

  /** For how long every turn has accepted a connection. */
  standingMs(time: number): number {
    return time - (this.standingSince ?? time);
  }

  noteConnection(): void {
    this.hasAccepted = true;
    if (this.standingSince !== undefined) return;
    this.standingSince = thread.now();
    thread.setImmediate(this.endTurn);
  }

  private readonly endTurn = (): void => {
    if (this.hasAccepted) thread.setImmediate(this.endTurn);
    else this.standingSince = undefined;
    this.hasAccepted = false;
  };
}

/** Of all servers of this thread. */
export const acceptQueue = new AcceptQueue();
