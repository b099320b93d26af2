// What handlers and fallbacks pass down to the calls inside them.
import { isObservable, Observable } from 'rxjs';
import { toPartitionKey } from '../../core/config/call-options.js';
import {
  currentContext,
  currentJob,
  EMPTY_CONTEXT,
  Job,
  runInContext,
  type CallContext,
  type CallGroup,
} from '../../core/extension.js';
import { PRIORITIES } from '../../core/model/call.js';
import type { CallOptions } from '../../core/model/options.js';
import { isThenable } from '../../core/util/promises.js';
import type { Caller } from '../transports/transport.js';

/** A handler's context. It classifies once, when the first guarded call asks for its tenant. */
export class EntryContext implements CallContext {
  readonly permits = EMPTY_CONTEXT.permits;
  private classified: { options: CallOptions } | { error: unknown } | undefined;

  constructor(
    readonly group: CallGroup | undefined,
    public inRequest: boolean,
    private readonly classify?: () => CallOptions,
  ) {}

  get partition(): string | undefined {
    return toPartitionKey(this.options.partition);
  }

  get priorityIndex(): number {
    return PRIORITIES.indexOf(this.options.priority ?? 'normal');
  }

  private get options(): CallOptions {
    if (this.classified === undefined) {
      // Set first, in case `classify` makes a guarded call itself.
      this.classified = { options: {} };
      try {
        this.classified = { options: this.classify?.() ?? {} };
      } catch (error) {
        this.classified = { error };
      }
    }
    if ('error' in this.classified) throw this.classified.error;
    return this.classified.options;
  }
}

/** Jobs that run in this process's own code. One may have opened a server, but no message on it is part of that job. */
export class LocalJob extends Job {}

/** The job that a broker's event came with. */
export function deliveredJob(): Job | undefined {
  const job = currentJob();
  return job instanceof LocalJob ? undefined : job;
}

/** The context in which a handler takes its own permits. It has nothing of whoever opened the server or the socket. */
export function callerContext({ group, isEvent }: Caller): CallContext | undefined {
  const own = group ?? (isEvent ? (deliveredJob() ?? new Job()) : undefined);
  return own && { ...EMPTY_CONTEXT, group: own };
}

/** A fallback has the tenant and the priority of the call that it stands in for. */
export function fallbackContext(classified: CallOptions[]): CallContext | undefined {
  const outer = currentContext();
  const partition = classified.findLast((options) => options.partition != null)?.partition;
  const priority = classified.findLast((options) => options.priority !== undefined)?.priority;
  if (partition == null && priority === undefined) return outer;
  const around = outer ?? EMPTY_CONTEXT;
  return {
    partition: partition == null ? around.partition : toPartitionKey(partition),
    priorityIndex: priority === undefined ? around.priorityIndex : PRIORITIES.indexOf(priority),
    permits: around.permits,
    group: around.group,
    inRequest: around.inRequest,
  };
}

/**
 * Runs `work` in a context, and also the subscription to an Observable that it gives, which comes later and from
 * outside. `onEnd` is called once, when the work or that Observable has ended.
 */
export function followInContext(
  context: CallContext | undefined,
  work: () => unknown,
  onEnd?: () => void,
): unknown {
  if (context === undefined && currentContext() === undefined) return work();
  const end = (): void => {
    onEnd?.();
    onEnd = undefined;
  };
  const fail = (error: unknown): never => {
    end();
    throw error;
  };
  const finish = (value: unknown): unknown => {
    if (!isObservable(value)) return (end(), value);
    return new Observable((subscriber) => {
      runInContext(context, () => value.subscribe(subscriber));
      return end;
    });
  };
  return runInContext(context, () => {
    try {
      const result = work();
      return isThenable(result) ? Promise.resolve(result).then(finish, fail) : finish(result);
    } catch (error) {
      return fail(error);
    }
  });
}

/** A stream of messages that a handler is given would otherwise emit in the context of its socket. */
export function withStreamsInContext(args: unknown[]): unknown[] {
  const context = currentContext();
  if (context === undefined) return args;
  const bind = (source: Observable<unknown>): Observable<unknown> =>
    new Observable((subscriber) =>
      source.subscribe({
        next: (value) => runInContext(context, () => subscriber.next(value)),
        error: (error: unknown) => runInContext(context, () => subscriber.error(error)),
        complete: () => runInContext(context, () => subscriber.complete()),
      }),
    );
  return args.map((arg) => (isObservable(arg) && arg.constructor === Observable ? bind(arg) : arg));
}
