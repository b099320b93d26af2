import { Stream } from 'node:stream';
import { currentContext, runInContext } from '../../core/extension.js';
import { isAsyncIterable } from '../../core/util/async-iterable.js';
import { isSubscribing } from '../jobs/request-fields.js';
import { UnreadTimer } from './abandoned.js';
import type { Permits } from './permits.js';
import { replaceMethods, STEPS } from '../../core/util/watch-calls.js';

/** An async iterable, with the members by which streams commonly show or cause their end. */
interface Source extends AsyncIterable<unknown>, Partial<AsyncIterator<unknown>> {
  /** It owns the request behind the stream. */
  controller?: unknown;
  /** With `once`, it is a stream that reads itself and emits what it gets. */
  done?(): Promise<unknown>;
  once?(event: 'end', listener: () => void): unknown;
  ended?: boolean;
  aborted?: boolean;
}

type Step = IteratorResult<unknown>;

/** Pages, cursors and sets of rows are mostly read in ways that do not show when the reader has finished. */
const OTHER_WAYS_TO_READ = ['hasNextPage', 'byPage', 'toArray', 'pipe', Symbol.iterator];

/** Still wrapped by a hold that has ended. One that is returned again is shared, and would gain a wrapper each time. */
const finished = new WeakSet<object>();

const ignore = (): void => {};

/** The iterable in which a provider's work goes on: its result, or a request's stream in the `data` of that. */
export function iterableStreamIn(result: unknown): Source | undefined {
  if (isIterableStream(result)) return result;
  if (typeof result !== 'object' || result === null || !('data' in result && 'response' in result))
    return undefined;
  return isIterableStream(result.data) && controllerOf(result.data) ? result.data : undefined;
}

/** A GraphQL subscription's feed of events is not work. */
function isIterableStream(value: unknown): value is Source {
  if (!isAsyncIterable(value) || !Object.isExtensible(value) || finished.has(value)) return false;
  // These show their end by themselves.
  if (value instanceof Stream || value instanceof ReadableStream) return false;
  if (controllerOf(value) !== undefined) return true;
  return !isSubscribing() && ('return' in value || !OTHER_WAYS_TO_READ.some((name) => name in value));
}

const controllerOf = ({ controller }: Source): AbortController | undefined =>
  controller instanceof AbortController ? controller : undefined;

/**
 * Holds the permits until `source` ends, throws, is returned or lies unread. It is watched in place, since a copy or
 * a proxy would not have its private members.
 */
export function holdIterable(permits: Permits, source: Source, hasClientLeft: () => boolean): void {
  new IterableHold(permits, source, hasClientLeft).start();
}

class IterableHold {
  private readonly context = currentContext();
  private readonly controller: AbortController | undefined;
  private readonly iterators = new Set<AsyncIterator<unknown>>();
  /** What rejects each read that has not settled. */
  private readonly reads = new Set<(error: unknown) => void>();
  private readonly idle: UnreadTimer;
  private readonly cleanUps: (() => void)[] = [];
  private readsItself = false;
  private hasGivenValue = false;
  private timeout: Error | undefined;
  private isClosing = false;
  private hasEnded = false;

  constructor(
    private readonly permits: Permits,
    private readonly source: Source,
    hasClientLeft: () => boolean,
  ) {
    this.idle = new UnreadTimer(
      () => this.isBusy,
      hasClientLeft,
      () => this.end(),
    );
    this.controller = controllerOf(source);
  }

  start(): void {
    const { source, permits, controller, cleanUps } = this;
    const opener: unknown = Reflect.get(source, Symbol.asyncIterator);
    if (typeof source.next === 'function') this.watch(source as AsyncIterator<unknown>);
    // The `tee` of a request's stream may go past `Symbol.asyncIterator`, to the method behind it.
    const openers = controller ? [Symbol.asyncIterator, 'iterator'] : [Symbol.asyncIterator];
    cleanUps.push(
      replaceMethods(source, openers, (open) => this.watch(open() as AsyncIterator<unknown>)),
      replaceMethods(source, ['close'], (close) => (this.endIfIdle(), close())),
      () => ('next' in source || source[Symbol.asyncIterator] !== opener) && finished.add(source),
    );
    if (typeof source.done === 'function' && typeof source.once === 'function') this.followEvents();
    const onAbort = (): void => this.endIfIdle();
    controller?.signal.addEventListener('abort', onAbort);
    cleanUps.push(() => controller?.signal.removeEventListener('abort', onAbort));
    if (controller?.signal.aborted) onAbort();
    const { timeout } = permits;
    if (timeout !== undefined) void this.timeOut(timeout);
    else permits.onTimeout((error) => void this.timeOut(error));
  }

  private get isBusy(): boolean {
    return this.reads.size > 0 || this.readsItself || this.isClosing;
  }

  /** It asks `done` only at the end, since asking sooner would hide an error that nobody handles. */
  private followEvents(): void {
    const { source } = this;
    const onEnd = (): void =>
      void source.done!().then(
        () => this.end(),
        (error: unknown) => (source.aborted ? this.end() : this.fail(error)),
      );
    this.readsItself = this.hasGivenValue = true;
    if (source.ended) onEnd();
    else source.once!('end', onEnd);
  }

  private watch(iterator: AsyncIterator<unknown>): AsyncIterator<unknown> {
    if (this.iterators.has(iterator)) return iterator;
    this.iterators.add(iterator);
    // A loop that is left early tells only an iterator that has it.
    if (iterator.return === undefined)
      Reflect.set(iterator, 'return', async (value: unknown) => ({ done: true, value }));
    replaceMethods(iterator, STEPS, (step, name) => this.read(step as () => Promise<Step>, name));
    return iterator;
  }

  private read(step: () => Promise<Step>, name: PropertyKey): Promise<Step> {
    const isReturn = name === 'return';
    if (this.timeout !== undefined && !isReturn) return Promise.reject(this.timeout);
    return new Promise((resolve, reject) => {
      const inPermits = async (): Promise<Step> => this.permits.around(step);
      this.reads.add(reject);
      runInContext(this.context ?? currentContext(), inPermits).then(
        (result) => {
          this.reads.delete(reject);
          this.hasGivenValue ||= !isReturn;
          if (result?.done) this.end();
          else if (this.controller?.signal.aborted) this.endIfIdle();
          else if (!this.hasEnded) this.idle.refresh();
          resolve(result);
        },
        (error: unknown) => {
          this.reads.delete(reject);
          // A Node stream that is destroyed throws its error in, as when a client leaves.
          if (name === 'throw') this.end();
          else this.fail(error);
          reject(error);
        },
      );
    });
  }

  /** The reader is told at once. The slot is kept until the source has stopped. */
  private async timeOut(error: Error): Promise<void> {
    const { source, iterators } = this;
    if (this.timeout !== undefined) return;
    this.timeout = error;
    this.isClosing = true;
    for (const reject of this.reads) reject(error);
    this.permits.abort(error);
    // The abort is ours, so nobody else has to handle its error.
    if (this.readsItself) source.done!().catch(ignore);
    this.controller?.abort(error);
    const close = async (iterator = source[Symbol.asyncIterator]()): Promise<unknown> => iterator.return?.();
    await Promise.allSettled(iterators.size === 0 ? [close()] : [...iterators].map(close));
    this.isClosing = false;
    this.end();
  }

  /** A read that is under way may yet fail, and decides. */
  private endIfIdle(): void {
    if (!this.isBusy) this.end();
  }

  private fail(error: unknown): void {
    if (this.isClosing || this.hasEnded) return;
    this.stopWatching();
    this.permits.fail(error);
  }

  /** Leaving after a value is a success. */
  private end(): void {
    if (this.isClosing || this.hasEnded) return;
    this.stopWatching();
    if (this.hasGivenValue) this.permits.release();
    else this.permits.abandon();
  }

  private stopWatching(): void {
    this.hasEnded = true;
    this.idle.stop();
    for (const cleanUp of this.cleanUps) cleanUp();
  }
}
