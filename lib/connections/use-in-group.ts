// The calls of an event share the slots that it holds. A slot stands for one connection, so uses must not all do that.
import type { Compartment } from '../core/compartment.js';
import {
  buildCall,
  isOverLimit,
  submit,
  type ActivePermit,
  type EnclosingCall,
  type NestedCall,
} from '../core/extension.js';
import type { CallOptions } from '../core/model/options.js';
import type { Checkout, Driver } from './driver.js';
import { Loan, loansOf } from './loans.js';

/** A `use` by an event, a job or a GraphQL field. */
export async function useInGroup<Connection, T>(
  { node }: Compartment,
  driver: Driver<Connection>,
  options: CallOptions | undefined,
  lend: (permit: ActivePermit, checkout: Promise<Checkout<Connection>>) => Promise<T>,
): Promise<T> {
  const loans = loansOf(driver);
  const sharing = buildCall(node, options);
  const inOwnSlot = (): NestedCall => buildCall(node, options, { needsOwnSlot: true });
  const outer = loans.around(sharing);
  const run = async (call: NestedCall): Promise<T> =>
    submit(
      node,
      call,
      (permit) => {
        const checkout = loans.checkOut(driver, permit, new Loan(outer !== undefined, isOverLimit(permit)));
        return lend(permit, checkout).finally(() => loans.end(permit));
      },
      true,
    );

  if (outer !== undefined) {
    outer.inner++;
    try {
      loans.check();
      // In a stuck pool no slot will come free either.
      return await run(loans.isStuck ? sharing : inOwnSlot());
    } finally {
      outer.inner--;
    }
  }

  const { enclosing } = sharing;
  if (enclosing === undefined) return run(sharing);
  const slot = outermost(enclosing);
  const earlier = loans.turns.get(slot);
  if (earlier !== undefined) {
    const own = inOwnSlot();
    if (node.blockOf(own) === undefined) return run(own);
  }
  // Uses side by side take turns in the shared slot. To wait for others, while every event holds one, would be a cycle.
  enclosing.retain();
  const ended = earlier === undefined ? run(sharing) : earlier.then(() => run(sharing));
  const turn = ended.then(pass, pass);
  loans.turns.set(slot, turn);
  return ended;

  function pass(): void {
    if (loans.turns.get(slot) === turn) loans.turns.delete(slot);
    enclosing!.unref();
  }
}

const outermost = (permit: EnclosingCall): EnclosingCall =>
  permit.call.enclosing === undefined ? permit : outermost(permit.call.enclosing);
