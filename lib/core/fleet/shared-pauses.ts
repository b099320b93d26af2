import type { CompartmentTree } from '../admission/compartment-tree.js';
import type { CompartmentNode } from '../admission/node.js';
import { resume } from '../admission/pausing.js';
import { now } from '../util/clock.js';
import { isLive, keyOf, type Entry, type FleetState } from './fleet-state.js';
import type { StateSync } from './state-sync.js';

/** Times this close count as equal, so that processes which all get the same 429 do not all write. */
const TOLERANCE_MS = 100;

/** A pause, or with 0 ms a resume, that happened in this process. */
interface LocalChange {
  readonly at: number;
  readonly ms: number;
}

/** Passes this process's pauses on to the fleet, also after an outage of the store, and follows those of the others. */
export class SharedPauses {
  /** Set while changes are on their way to the store. It never rejects. */
  sending: Promise<void> | undefined;
  /** By compartment: its last resume, then its longest pause since. */
  private readonly unsent = new Map<string, LocalChange[]>();
  private readonly followedVersions = new Map<string, number>();
  private isFollowing = false;

  constructor(
    private readonly tree: CompartmentTree,
    private readonly sync: StateSync,
  ) {
    tree.context.onPause = ({ name }, ms) => {
      if (this.isFollowing) return;
      const resumes = ms === 0 ? [] : (this.unsent.get(name) ?? []).filter((change) => change.ms === 0);
      this.unsent.set(name, [...resumes, { at: now(), ms }]);
      this.send();
    };
  }

  /** Call it regularly, since it does not try again by itself. */
  send(): void {
    if (this.unsent.size > 0) this.sending ??= this.sendAll();
  }

  /** Call it when the state has changed, or a compartment has been added. */
  follow(): void {
    for (const entry of this.sync.state.entries.values()) {
      const { kind, compartment, version } = entry;
      const node = kind === 'pause' ? this.tree.nodes.get(compartment) : undefined;
      if (!node || this.unsent.has(compartment) || this.followedVersions.get(compartment) === version)
        continue;
      this.followedVersions.set(compartment, version);
      // In one step, so that no waiter starts between the end of one pause and the next.
      this.tree.context.scheduler.run(() => this.followEntry(node, entry));
    }
  }

  private followEntry(node: CompartmentNode, entry: Entry): void {
    const { time } = this.sync;
    const remainingMs = isLive(entry, time) ? (entry.expiresAt ?? time) - time : 0;
    // A stored pause is only shorter than this one if a resume came between them.
    if (isResume(entry) || node.pause.remainingMs > remainingMs + 2 * TOLERANCE_MS) {
      this.isFollowing = true;
      resume(node);
      this.isFollowing = false;
    }
    if (remainingMs > node.pause.remainingMs + TOLERANCE_MS) node.pause.extend(Math.round(remainingMs));
  }

  private async sendAll(): Promise<void> {
    try {
      while (this.unsent.size > 0) {
        const batch = [...this.unsent];
        await this.sync.update((state) => {
          for (const [name, changes] of batch)
            for (const change of changes) state = this.withChange(state, name, change);
          return state;
        });
        for (const [name, changes] of batch) if (this.unsent.get(name) === changes) this.unsent.delete(name);
        this.follow();
      }
    } catch {
      // The outage is logged, and the changes are kept.
    } finally {
      this.sending = undefined;
    }
  }

  private withChange(state: FleetState, compartment: string, { at, ms }: LocalChange): FleetState {
    const { time } = this.sync;
    const key = { kind: 'pause', compartment };
    const stored = state.entries.get(keyOf(key));
    const happenedAt = time - (now() - at);
    const isOvertaken = stored !== undefined && stored.createdAt > happenedAt + TOLERANCE_MS;
    if (ms === 0) return isOvertaken ? state : state.with({ ...key, ended: true }, happenedAt);
    const pausedUntil = Math.max(time, (stored?.expiresAt ?? 0) + TOLERANCE_MS);
    if (happenedAt + ms <= pausedUntil || (isOvertaken && isResume(stored))) return state;
    return state.with(key, happenedAt, ms);
  }
}

function isResume({ expiresAt }: Entry): boolean {
  return expiresAt === undefined;
}
