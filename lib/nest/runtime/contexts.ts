// What handlers pass down to the calls inside them.
import { isObservable, Observable } from 'rxjs';
import { toPartitionKey } from '../../core/config/call-options.js';
import {
  currentContext,
  currentJob,
  Deadline,
  EMPTY_CONTEXT,
  Job,
  runInContext,
  type CallContext,
  type CallGroup,
} from '../../core/extension.js';
import { PRIORITIES } from '../../core/model/call.js';
import type { CallOptions } from '../../core/model/options.js';
import type { Caller } from '../transports/transport.js';

interface Classified {
  options: CallOptions;
  deadline?: Deadline | undefined;
}

/** A handler's context. It classifies once, when the first guarded call asks for its tenant. */
export class EntryContext implements CallContext {
  readonly permits = EMPTY_CONTEXT.permits;
  private classified: Classified | { error: unknown } | undefined;
  private hasEnded = false;

  constructor(
    readonly group: CallGroup | undefined,
    private readonly isRequest: boolean,
    private readonly classify?: () => CallOptions,
  ) {}

  get inRequest(): boolean {
    return this.isRequest && !this.hasEnded;
  }

  get partition(): string | undefined {
    return toPartitionKey(this.answer.options.partition);
  }

  get plan(): string | undefined {
    return this.answer.options.plan ?? undefined;
  }

  get priorityIndex(): number {
    return PRIORITIES.indexOf(this.answer.options.priority ?? 'normal');
  }

  get deadline(): Deadline | undefined {
    return this.hasEnded ? undefined : this.answer.deadline;
  }

  end(): void {
    this.hasEnded = true;
    if (this.classified !== undefined && 'options' in this.classified) this.classified.deadline?.end();
  }

  private get answer(): Classified {
    if (this.classified === undefined) {
      // Set first, in case `classify` makes a guarded call itself.
      this.classified = { options: {} };
      try {
        const options = this.classify?.() ?? {};
        this.classified = { options, deadline: Deadline.of(options.deadline, undefined) };
      } catch (error) {
        this.classified = { error };
      }
    }
    if ('error' in this.classified) throw this.classified.error;
    return this.classified;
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
