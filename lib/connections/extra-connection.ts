import type { Checkout, Driver } from './driver.js';

/** Has a full pool open one more connection, which is closed when it is given back. */
export async function checkOutExtra<Connection>(driver: Driver<Connection>): Promise<Checkout<Connection>> {
  const pool = driver.identity as { options: object } | { config: object };
  const [settings, key] = 'config' in pool ? [pool.config, 'connectionLimit'] : [pool.options, 'max'];
  const size: unknown = Reflect.get(settings, key);
  let opening: Promise<Checkout<Connection>>;
  // Both drivers read their size before they return, so nobody else sees it raised.
  Reflect.set(settings, key, Infinity);
  try {
    opening = driver.checkOut();
  } finally {
    Reflect.set(settings, key, size);
  }
  const checkout = await opening;
  checkout.release = () => {
    Reflect.deleteProperty(checkout, 'release');
    checkout.discard();
    return undefined;
  };
  return checkout;
}
