import type { BreakerSettings, Settings } from '../../config/settings.js';
import type { Call } from '../../model/call.js';
import type { CompartmentStatus } from '../../model/status.js';
import type { Block, CallResult, Limit, LimitHost, LimitKind } from '../limit.js';
import { Circuit } from './circuit.js';
import type { SlidingWindow } from './windows.js';

const CIRCUIT_OPEN: Block = { reason: 'circuit-open', refuses: true, isTimed: true };

export const circuitBreakerKind: LimitKind = {
  reasons: ['circuit-open'],
  appliesTo: ({ circuitBreaker }) => Boolean(circuitBreaker),
  create: (settings, host) => new CircuitBreaker(settings, host),
};

/** `circuitBreaker`: one circuit for all calls of a compartment. */
class CircuitBreaker implements Limit<SlidingWindow> {
  private readonly circuit: Circuit;

  constructor({ circuitBreaker }: Settings, host: LimitHost) {
    this.circuit = new Circuit(circuitBreaker as BreakerSettings, (circuit) => {
      host.emit({ type: 'circuit-changed', compartment: host.name, circuit });
      if (circuit === 'open') host.refuseWaiters(CIRCUIT_OPEN);
    });
  }

  configure({ circuitBreaker }: Settings): void {
    this.circuit.configure(circuitBreaker as BreakerSettings);
  }

  check(): Block | undefined {
    return this.circuit.allowsCall ? undefined : CIRCUIT_OPEN;
  }

  take(): SlidingWindow {
    return this.circuit.take();
  }

  record(_call: Call, window: SlidingWindow, result: CallResult): void {
    this.circuit.record(window, result);
  }

  msUntilRoom(): number {
    return this.circuit.msUntilProbe;
  }

  retryAfterMs(): number {
    return this.circuit.msUntilProbe;
  }

  report(status: CompartmentStatus): void {
    status.circuit = this.circuit.state;
    if (status.circuit === 'open') status.state = 'circuit-open';
  }
}
