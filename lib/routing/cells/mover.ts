import { randomUUID } from 'node:crypto';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Assigner } from './assigner.js';
import { allCellsFull, CellRoutingError } from './cell-routing-error.js';
import { placesOf, sameAssignment, type CellAssignment } from './cell-store.js';
import type { Cell, CopyTenant } from './options.js';

/** A move whose mark is in the store. Cells refuse the tenant until it is finished or cancelled. */
interface Move {
  readonly tenant: string;
  readonly marked: CellAssignment;
  readonly target: Cell;
}

/** Moves tenants between cells: it marks them, waits until no request can still write, copies, and switches. */
export class Mover {
  readonly #assigner: Assigner;
  readonly #copy: CopyTenant | undefined;
  readonly #waitMs: number;

  constructor(assigner: Assigner, copy: CopyTenant | undefined, waitMs: number) {
    this.#assigner = assigner;
    this.#copy = copy;
    this.#waitMs = waitMs;
  }

  async move(tenant: string, target: Cell): Promise<void> {
    const current = await this.#assigner.current(tenant);
    if (!current || current.cell === target.id) {
      if (await this.#step(tenant, current, { cell: target.id }, target)) return;
    } else {
      const move = await this.#mark(tenant, current, target);
      if (move) return this.#finish([move]);
    }
    throw new CellRoutingError(
      'cell-full',
      `Cell ${target.id} is draining, or full at its capacity of ${target.capacity}. Choose another, or make room.`,
    );
  }

  /** Frees these tenants' places in a draining cell, with one wait for all. Gives how many had to move. */
  async evict(tenants: Iterable<string>, cell: string): Promise<number> {
    const moves: Move[] = [];
    try {
      for (const tenant of tenants) {
        const move = await this.#markToLeave(tenant, cell);
        if (move) moves.push(move);
      }
    } finally {
      // Those that are marked already are being refused, so they move even if a later one cannot.
      if (moves.length > 0) await this.#finish(moves);
    }
    return moves.length;
  }

  async #markToLeave(tenant: string, cell: string): Promise<Move | undefined> {
    const current = await this.#assigner.current(tenant);
    if (current?.move?.to === cell) {
      const after = await this.#assigner.replace(tenant, current, { cell: current.cell });
      // The move may have finished, or been run again, just before it could be cancelled.
      return placesOf(after).includes(cell) ? this.#markToLeave(tenant, cell) : undefined;
    }
    if (current?.cell !== cell) return undefined;
    // An interrupted move goes on to the cell where it holds a place, which may be the last one.
    const targets = current.move
      ? [this.#assigner.listed(current.move.to)]
      : await this.#assigner.cellsWithRoom();
    for (const target of targets) {
      const move = target.id !== cell && (await this.#mark(tenant, current, target));
      if (move) return move;
    }
    throw allCellsFull();
  }

  /** `undefined` when the target has no room. */
  async #mark(tenant: string, current: CellAssignment, target: Cell): Promise<Move | undefined> {
    if (!this.#copy)
      throw new BulkheadConfigError(
        `copy is required, as this tenant has its data in cell ${current.cell}. If there is none, write copy: () => {}.`,
      );
    const marked = { cell: current.cell, move: { to: target.id, id: randomUUID() } };
    const move = { tenant, marked, target };
    try {
      return (await this.#step(tenant, current, marked, target)) ? move : undefined;
    } catch (error) {
      // A write that timed out may have been applied.
      await this.#cancel([move]);
      throw error;
    }
  }

  async #finish(moves: Move[]): Promise<void> {
    if (this.#waitMs > 0) await new Promise((resolve) => setTimeout(resolve, this.#waitMs));
    for (const [index, { tenant, marked, target }] of moves.entries())
      try {
        // If the move was overtaken during the wait, a copy could overwrite data that is in use.
        const current = await this.#assigner.current(tenant);
        if (!sameAssignment(current, marked)) throw superseded(current);
        await this.#copy!({ tenant, from: marked.cell, to: target.id });
        await this.#step(tenant, marked, { cell: target.id }, target);
      } catch (error) {
        await this.#cancel(moves.slice(index));
        throw error;
      }
  }

  /** The caller has an error to report already. If the store is down too, the marks stay, as after a crash. */
  async #cancel(moves: Move[]): Promise<void> {
    await Promise.allSettled(
      moves.map(({ tenant, marked }) => this.#assigner.replace(tenant, marked, { cell: marked.cell })),
    );
  }

  /** False when the target has no room. */
  async #step(
    tenant: string,
    from: CellAssignment | undefined,
    to: CellAssignment,
    target: Cell,
  ): Promise<boolean> {
    const after = await this.#assigner.replace(tenant, from, to, target.capacity);
    if (sameAssignment(after, to)) return true;
    if (sameAssignment(after, from)) return false;
    throw superseded(after);
  }
}

function superseded(now: CellAssignment | undefined): CellRoutingError {
  return new CellRoutingError(
    'move-superseded',
    `Another change to this tenant overtook the move, and it is now in ${now ? `cell ${now.cell}` : 'no cell'}. ` +
      'Move it again if that is wrong.',
  );
}
