import type { BreakerSettings } from '../../config/settings.js';
import type { CircuitState } from '../../model/events.js';
import { now } from '../../util/clock.js';
import type { CallResult } from '../limit.js';
import { CountWindow, TimeWindow, type SlidingWindow } from './windows.js';

/**
 * The state of one breaker, a compartment's or a tenant's. It has no timer: an open circuit turns half-open when it is
 * next asked.
 */
export class Circuit {
  private current: CircuitState = 'closed';
  /** Undefined at first, since a field that starts as a number takes more memory in every tenant's circuit. */
  private openedAt: number | undefined = undefined;
  private probes = 0;
  /** New with every change of state, so that a call from an earlier state is not judged in this one. */
  private window: SlidingWindow;

  constructor(
    private settings: BreakerSettings,
    private readonly onChange?: (state: CircuitState) => void,
  ) {
    this.window = this.newWindow();
  }

  get state(): CircuitState {
    if (this.current === 'open' && this.msUntilProbe === 0) this.moveTo('half-open');
    return this.current;
  }

  get allowsCall(): boolean {
    const { state } = this;
    return state === 'closed' || (state === 'half-open' && this.probes < this.windowSize);
  }

  get msUntilProbe(): number {
    if (this.current !== 'open') return 0;
    return Math.max(0, this.openedAt! + this.settings.waitDurationInOpenState - now());
  }

  /** It is closed, and holds nothing against its calls. */
  get isClean(): boolean {
    this.window.slide(this.windowSize);
    return this.current === 'closed' && this.window.failed + this.window.slow === 0;
  }

  configure(settings: BreakerSettings): void {
    // First, so that a wait which is over stays over, and calls that have left the window stay out of a longer one.
    const { state } = this;
    this.window.slide(this.windowSize);
    const isSameType = settings.slidingWindowType === this.settings.slidingWindowType;
    this.settings = settings;
    if (state === 'closed' && !isSameType) this.window = this.newWindow();
    this.window.slide(this.windowSize);
    // With fewer probes than before, the last one may have ended already.
    if (state === 'half-open') this.judge();
  }

  /** A call starts. Pass the result to `record` when it ends. */
  take(): SlidingWindow {
    if (this.current === 'half-open') this.probes++;
    return this.window;
  }

  record(window: SlidingWindow, { outcome, startedAt, endedAt }: CallResult): void {
    if (window !== this.window || this.current === 'open') return;
    if (outcome === 'ignored') {
      // It showed nothing, so another call may probe in its place.
      if (this.current === 'half-open') this.probes--;
      return;
    }
    const { slowCallRateThreshold, slowCallDurationThreshold } = this.settings;
    const isSlow = slowCallRateThreshold !== undefined && endedAt - startedAt > slowCallDurationThreshold;
    window.add(outcome === 'failure', isSlow);
    window.slide(this.windowSize);
    this.judge();
  }

  private get windowSize(): number {
    const { slidingWindowSize, permittedNumberOfCallsInHalfOpenState } = this.settings;
    return this.current === 'half-open' ? permittedNumberOfCallsInHalfOpenState : slidingWindowSize;
  }

  private get callsToJudge(): number {
    const { minimumNumberOfCalls, slidingWindowType } = this.settings;
    if (this.current === 'half-open') return this.windowSize;
    return slidingWindowType === 'time'
      ? minimumNumberOfCalls
      : Math.min(minimumNumberOfCalls, this.windowSize);
  }

  private judge(): void {
    const { failureRateThreshold, slowCallRateThreshold = Infinity } = this.settings;
    const { calls, failed, slow } = this.window;
    if (calls < this.callsToJudge) return;
    if (failed * 100 >= failureRateThreshold * calls || slow * 100 >= slowCallRateThreshold * calls)
      this.moveTo('open');
    else if (this.current === 'half-open') this.moveTo('closed');
  }

  private newWindow(): SlidingWindow {
    const isByTime = this.current === 'closed' && this.settings.slidingWindowType === 'time';
    return isByTime ? new TimeWindow() : new CountWindow();
  }

  private moveTo(state: CircuitState): void {
    this.current = state;
    if (state === 'open') this.openedAt = now();
    this.probes = 0;
    this.window = this.newWindow();
    this.onChange?.(state);
  }
}
