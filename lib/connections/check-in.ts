import { withTimeout } from '../core/util/promises.js';
import type { Checkout } from './driver.js';

/** A cursor that was left open, or a server that has gone silent, would otherwise keep the slot for ever. */
const LONGEST_CLEAN_UP_MS = 30_000;

/** What became of a transaction that the work left open. */
export type OpenTransaction = 'rolled-back' | 'lost';

/** Gives the connection back clean, or discards it. */
export async function checkIn(checkout: Checkout<unknown>): Promise<OpenTransaction | undefined> {
  checkout.revoke();
  let transaction: OpenTransaction | undefined;
  async function cleanUp(): Promise<void> {
    await checkout.drain();
    if (!checkout.inTransaction) return;
    transaction = 'rolled-back';
    await checkout.rollBack();
  }

  if (!checkout.isClean && !(await succeedsInTime(cleanUp()))) {
    checkout.discard();
    return transaction ?? (checkout.inTransaction ? 'lost' : undefined);
  }
  const releasing = checkout.release();
  if (releasing && !(await succeedsInTime(releasing))) checkout.discard();
  return transaction;
}

function succeedsInTime(step: Promise<void>): Promise<boolean> {
  const succeeded = step.then(() => true).catch(() => false);
  return withTimeout(succeeded, LONGEST_CLEAN_UP_MS, () => false);
}
