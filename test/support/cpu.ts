import type { Compartment } from 'nestjs-bulkhead';
import { onTestFinished } from 'vitest';

export function burn(ms: number) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

/** Offers the compartment more computing than the event loop can do, until it is stopped or the test ends. */
export function floodWithCpu(compartment: Compartment) {
  const timer = setInterval(() => {
    for (let call = 0; call < 10; call++) compartment.execute(() => burn(5)).catch(() => {});
  }, 15);
  const stop = () => clearInterval(timer);
  onTestFinished(stop);
  return stop;
}
