import { Job, type CallContext, type JobSource } from '../../core/extension.js';
import type { RateLimitedLog } from '../../core/util/log.js';
import { isThenable } from '../../core/util/promises.js';
import type { Emission } from '../internals/event-emitter.js';
import { currentResponse } from '../runtime/current-request.js';
import { hasEnded } from '../transports/http-response.js';
import { MethodJob } from './method-job.js';

/** The job of one `@OnEvent` listener. */
export function listenerJobOf(
  { from, isAwaited }: Emission,
  payload: unknown,
  log: RateLimitedLog | undefined,
): MethodJob {
  if (!isAwaited) return new MethodJob('runDetached', payload);
  const isUnanswered = requestAround(from);
  if (isUnanswered?.()) return new AwaitedJob(payload, new AwaitingRequest(isUnanswered, log), true);
  const outer = from?.group;
  return outer instanceof AwaitedJob
    ? new AwaitedJob(payload, outer.request, false)
    : new MethodJob('runNested', payload);
}

/** If a request's own code has emitted, gives what tells whether its client still waits. */
function requestAround(from: CallContext | undefined): (() => boolean) | undefined {
  if (from?.inRequest) return () => from.inRequest;
  // Middleware, guards and interceptors run outside the handler's context.
  const response = from?.group instanceof Job ? undefined : currentResponse();
  return response && (() => !hasEnded(response));
}

/** A listener that a request awaits, directly or through other listeners. */
class AwaitedJob extends MethodJob {
  constructor(
    payload: unknown,
    readonly request: AwaitingRequest,
    private readonly isOutermost: boolean,
  ) {
    super('runNested', payload, request);
  }

  override call(work: () => unknown): unknown {
    const result = super.call(work);
    return this.isOutermost && isThenable(result) ? this.request.hold(result) : result;
  }
}

/** Lets a request go on once a call of its listener has waited as long as the request could have. */
class AwaitingRequest implements JobSource {
  private readonly timers = new Set<NodeJS.Timeout>();
  private isHeld = true;
  private release: (() => void) | undefined;

  constructor(
    private readonly isUnanswered: () => boolean,
    private readonly log: RateLimitedLog | undefined,
  ) {}

  onWait(maxWaitMs: number, isWaiting: () => boolean): void {
    if (!this.isHeld || maxWaitMs === Infinity) return;
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      if (isWaiting() && this.isUnanswered()) this.release?.();
    }, maxWaitMs);
    this.timers.add(timer);
  }

  hold(listener: PromiseLike<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.release = () => (this.stop(), resolve(undefined));
      listener.then(
        (value) => (this.stop(), resolve(value)),
        (error: unknown) => {
          if (!this.isHeld)
            this.log?.write(
              'error',
              'A listener failed after its request had stopped waiting for it.',
              error,
            );
          this.stop();
          reject(error);
        },
      );
    });
  }

  private stop(): void {
    this.isHeld = false;
    this.timers.forEach(clearTimeout);
    this.timers.clear();
  }
}
