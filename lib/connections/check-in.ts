import type { Checkout } from './driver.js';

/** A cursor that was left open, or a server that has gone silent, would otherwise keep the slot for ever. */
const LONGEST_CLEAN_UP_MS = 30_000;

/** Gives the connection back clean, or discards it. Resolves to whether a transaction was left open. */
export async function checkIn(checkout: Checkout<unknown>): Promise<boolean> {
  let leftOpen = false;
  async function cleanUp(): Promise<boolean> {
    leftOpen = await checkout.isInTransaction();
    if (leftOpen) await checkout.rollBack();
    return true;
  }
  const isClean = checkout.isClean || (await within(LONGEST_CLEAN_UP_MS, cleanUp()).catch(() => false));
  if (isClean) checkout.release();
  else checkout.discard();
  return leftOpen;
}

/** Settles as `promise` does, or resolves to undefined after `ms`. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
