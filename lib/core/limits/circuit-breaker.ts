import type { CircuitState } from '../model/events.js';
import type { Call } from '../model/call.js';
import type { BreakerSettings, Settings } from '../config/settings.js';
import type { CompartmentStatus } from '../model/status.js';
import { now } from '../util/clock.js';
import type { Block, CallResult, Limit, LimitHost, LimitKind } from './limit.js';

const CIRCUIT_OPEN: Block = { reason: 'circuit-open', refuses: true, isTimed: true };

export const circuitBreakerKind: LimitKind = {
  reasons: ['circuit-open'],
  appliesTo: ({ circuitBreaker }) => Boolean(circuitBreaker),
  create: (settings, host) => new CircuitBreaker(settings, (circuit) => onCircuitChanged(host, circuit)),
};

function onCircuitChanged(host: LimitHost, circuit: CircuitState): void {
  host.emit({ type: 'circuit-changed', compartment: host.name, circuit });
  if (circuit === 'open') host.refuseWaiters(CIRCUIT_OPEN);
}

/** Judges the latest calls. It has no timer: an open circuit turns half-open when it is next asked. */
class CircuitBreaker implements Limit<number> {
  private settings: BreakerSettings;
  private current: CircuitState = 'closed';
  /** Goes up with every change of state, so that a call from an earlier state is not judged in this one. */
  private period = 0;
  private changedAt = 0;
  private probes = 0;
  /** Whether each call in the window failed, as a ring in which `oldest` is replaced next. */
  private window: boolean[] = [];
  private oldest = 0;
  private failures = 0;

  constructor(
    { circuitBreaker }: Settings,
    private readonly onChange: (state: CircuitState) => void,
  ) {
    this.settings = circuitBreaker as BreakerSettings;
  }

  configure({ circuitBreaker }: Settings): void {
    this.settings = circuitBreaker as BreakerSettings;
    const inOrder = [...this.window.slice(this.oldest), ...this.window.slice(0, this.oldest)];
    this.setWindow(inOrder.slice(-this.windowSize));
    // With fewer probes than before, the last one may have ended already.
    if (this.current === 'half-open') this.judge();
  }

  check(): Block | undefined {
    const { state } = this;
    if (state === 'closed') return undefined;
    return state === 'open' || this.probes >= this.windowSize ? CIRCUIT_OPEN : undefined;
  }

  take(): number {
    if (this.current === 'half-open') this.probes++;
    return this.period;
  }

  record(_call: Call, period: number, { outcome }: CallResult): void {
    if (period !== this.period || this.current === 'open') return;
    if (outcome === 'ignored') {
      // It showed nothing, so another call may probe in its place.
      if (this.current === 'half-open') this.probes--;
      return;
    }
    const { window } = this;
    const failed = outcome === 'failure';
    if (failed) this.failures++;
    if (window.length < this.windowSize) window.push(failed);
    else {
      if (window[this.oldest]) this.failures--;
      window[this.oldest] = failed;
      this.oldest = (this.oldest + 1) % window.length;
    }
    this.judge();
  }

  msUntilRoom(): number {
    if (this.current !== 'open') return 0;
    return Math.max(0, this.changedAt + this.settings.waitDurationInOpenState - now());
  }

  retryAfterMs(): number {
    return this.msUntilRoom();
  }

  report(status: CompartmentStatus): void {
    status.circuit = this.state;
    if (status.circuit === 'open') status.state = 'circuit-open';
  }

  private get state(): CircuitState {
    if (this.current === 'open' && this.msUntilRoom() === 0) this.moveTo('half-open');
    return this.current;
  }

  private get windowSize(): number {
    const { slidingWindowSize, permittedNumberOfCallsInHalfOpenState } = this.settings;
    return this.current === 'half-open' ? permittedNumberOfCallsInHalfOpenState : slidingWindowSize;
  }

  private judge(): void {
    const { minimumNumberOfCalls, failureRateThreshold } = this.settings;
    const probing = this.current === 'half-open';
    const calls = this.window.length;
    if (calls < Math.min(this.windowSize, probing ? Infinity : minimumNumberOfCalls)) return;
    if (this.failures * 100 >= failureRateThreshold * calls) this.moveTo('open');
    else if (probing) this.moveTo('closed');
  }

  private setWindow(window: boolean[]): void {
    this.window = window;
    this.oldest = 0;
    this.failures = window.filter(Boolean).length;
  }

  private moveTo(state: CircuitState): void {
    this.current = state;
    this.period++;
    this.changedAt = now();
    this.probes = 0;
    this.setWindow([]);
    this.onChange(state);
  }
}
