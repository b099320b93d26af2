import { List, type Linked } from '../util/list.js';
import { Ranking, type Ranked } from '../util/ranking.js';

/** A tenant, or a child compartment. */
export interface Competitor {
  /** The same for as long as it has calls, whether they wait or run. */
  readonly id: unknown;
  readonly share: number;
}

/** The order of the flows that have waiters of one priority. */
export interface Rotation<Flow> {
  /** Whose turn it is. */
  readonly first: Flow | undefined;
  has(flow: Flow): boolean;
  /** In the order of their turns. */
  all(): Flow[];
  /** Behind the others, or with `keepsTurn` ahead of them. */
  add(flow: Flow, keepsTurn: boolean): void;
  /** Does nothing if the flow is not in the rotation. */
  remove(flow: Flow): void;
  /** One of the flow's waiters is starting. */
  charge(flow: Flow): void;
  /** The share of a flow in the rotation may have changed. */
  updateShare?(flow: Flow): void;
  /** A call has taken slots, with or without waiting. Returns the function to call when it gives them back. */
  hold?(owner: Competitor, slots: number): () => void;
}

export function itemsOf<T extends Linked<T>>(list: List<T>): T[] {
  const items: T[] = [];
  for (let item = list.first; item !== undefined; item = item.next) items.push(item);
  return items;
}

/** `fairness: 'turns'` where all shares are equal. */
export class RoundRobin<Flow extends Linked<Flow>> extends List<Flow> implements Rotation<Flow> {
  all(): Flow[] {
    return itemsOf(this);
  }

  add(flow: Flow, keepsTurn: boolean): void {
    this.insertBefore(keepsTurn ? this.first : undefined, flow);
  }

  charge(flow: Flow): void {
    if (this.last === flow) return;
    this.remove(flow);
    this.push(flow);
  }
}

interface Turn<Flow> extends Ranked {
  readonly flow: Flow;
}

/** `fairness: 'turns'` with shares: a flow's next turn is `1 / share` of a round away. */
export class WeightedTurns<Flow extends Competitor> implements Rotation<Flow> {
  private readonly turns = new Map<Flow, Turn<Flow>>();
  private readonly ranking = new Ranking<Turn<Flow>>();
  private round = 0;

  get first(): Flow | undefined {
    return this.ranking.first?.flow;
  }

  has(flow: Flow): boolean {
    return this.turns.has(flow);
  }

  all(): Flow[] {
    return this.ranking.all().map(({ flow }) => flow);
  }

  add(flow: Flow, keepsTurn: boolean): void {
    const turn = this.turns.get(flow) ?? { flow, rank: 0, order: 0, index: -1 };
    this.turns.set(flow, turn);
    this.ranking.set(turn, keepsTurn ? -Infinity : this.round + 1 / flow.share);
  }

  remove(flow: Flow): void {
    const turn = this.turns.get(flow);
    if (turn === undefined) return;
    this.turns.delete(flow);
    this.ranking.remove(turn);
    if (this.turns.size === 0) this.round = 0;
  }

  charge(flow: Flow): void {
    const { first } = this.ranking;
    // A call within a reservation starts out of turn, and does not move the round on.
    if (first?.flow === flow) this.round = Math.max(this.round, first.rank);
    this.add(flow, false);
  }

  updateShare(flow: Flow): void {
    const turn = this.turns.get(flow)!;
    this.ranking.move(turn, Math.min(turn.rank, this.round + 1 / flow.share));
  }
}
