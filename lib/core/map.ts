import { setImmediate as nextTurn } from 'node:timers/promises';
import { mergeAll, mergeMap, Observable } from 'rxjs';
import { submit } from './admission/admit.js';
import { buildCall } from './admission/build-call.js';
import { currentContext, runInContext, type NestedCall } from './admission/call-context.js';
import type { CompartmentNode } from './admission/node.js';
import { SignalCancellation } from './util/cancellation.js';
import { isThenable } from './util/promises.js';
import { isRejection, type BulkheadFullException } from './model/exceptions.js';
import type { CallOptions } from './model/options.js';
import type { Permit } from './model/permit.js';

export interface MapOptions<Item> {
  /** The options of each item's call. */
  classify?: (item: Item) => CallOptions;
  /** Takes each refused item, so that the rest go on until the registry closes. Default: a refusal ends the stream with its error. */
  onRejected?: (item: Item, error: BulkheadFullException) => void;
}

type Work<Item, Result> = (item: Item, permit: Permit) => Result | PromiseLike<Result>;

/** Hands a refusal to `onRejected`, and says whether the stream goes on. */
function divert<Item>({ onRejected }: MapOptions<Item>, item: Item, error: unknown): boolean {
  if (onRejected === undefined || !isRejection(error)) return false;
  onRejected(item, error);
  return error.reason !== 'closed';
}

/** Call it before the failed item's slot is freed, or the next item would start in it. */
function stopAfter(permit: Permit, error: unknown, stop: AbortController): void {
  // First, or the work's own `AbortError` would be taken for a cancel.
  permit.fail(error);
  stop.abort();
}

/**
 * The most that one `map` runs at once. Admission holds it to that, except where the compartment only observes or is
 * disabled, and where items share the slot of a call around them.
 */
function slotsOf(node: CompartmentNode): number {
  return Math.max(1, Math.min(...node.lineage.map(({ limits }) => limits.slots.max)));
}

/**
 * Holds one item beyond those that run, and pulls none while results wait to be read.
 * @internal
 */
export function mapIterable<Item, Result>(
  node: CompartmentNode,
  source: Iterable<Item> | AsyncIterable<Item>,
  work: Work<Item, Result>,
  options: MapOptions<Item>,
): AsyncGenerator<Result, void, undefined> {
  // A generator runs in the async context of whoever reads it.
  const context = currentContext();
  return pull(node, source, work, options, (feed) => runInContext(context ?? currentContext(), feed));
}

async function* pull<Item, Result>(
  node: CompartmentNode,
  source: Iterable<Item> | AsyncIterable<Item>,
  work: Work<Item, Result>,
  options: MapOptions<Item>,
  inContext: (feed: () => Promise<void>) => Promise<void>,
): AsyncGenerator<Result, void, undefined> {
  const stop = new AbortController();
  const results: Result[] = [];
  let failure: { error: unknown } | undefined;
  let unfinished = 0;
  let slotsInUse = 0;
  let exhausted = false;
  let wakeReader: (() => void) | undefined;
  let wakeFeeder: (() => void) | undefined;

  const fail = (error: unknown): void => {
    failure ??= { error };
    stop.abort();
    wakeFeeder?.();
  };

  /** Resolves when the item has started or been refused. */
  const place = (item: Item, call: NestedCall): Promise<void> =>
    new Promise((placed) => {
      let started = false;
      const start = async (permit: Permit): Promise<Result> => {
        started = true;
        slotsInUse += call.weight;
        placed();
        try {
          return await work(item, permit);
        } catch (error) {
          stopAfter(permit, error, stop);
          fail(error);
          throw error;
        } finally {
          slotsInUse -= call.weight;
        }
      };
      unfinished++;
      (submit(node, call, start, true) as Promise<Result>)
        .then(
          (result) => void results.push(result),
          // An endless source whose items are all refused must not starve the event loop.
          (error: unknown) => (!started && divert(options, item, error) ? nextTurn() : fail(error)),
        )
        .catch(fail)
        .finally(() => {
          unfinished--;
          placed();
          wakeReader?.();
        });
    });

  const pauseWhile = async (isHeld: () => boolean): Promise<void> => {
    while (isHeld() && !stop.signal.aborted) await new Promise<void>((wake) => (wakeFeeder = wake));
  };
  const origin = { cancellation: new SignalCancellation(stop.signal), isItem: true, keepsOrder: true };
  const feed = async (): Promise<void> => {
    for await (const item of source) {
      const given = options.classify?.(item);
      let call = buildCall(node, given, origin);
      const isEnforced = call.sharedLevels === 0 && node.lineage.every(({ slots }) => slots.enforces);
      const isFull = (): boolean => slotsInUse > 0 && slotsInUse + call.weight > slotsOf(node);
      if (!isEnforced && isFull()) {
        await pauseWhile(isFull);
        // The call whose slot it would have shared may have ended during the pause.
        if (call.enclosing?.holdsSlots === false) call = buildCall(node, given, origin);
      }
      await place(item, call);
      if (results.length > 0) await pauseWhile(() => results.length > 0);
      if (stop.signal.aborted) return;
    }
  };
  void inContext(feed)
    .catch(fail)
    .finally(() => {
      exhausted = true;
      wakeReader?.();
    });

  try {
    // After a failure, what was already running is still waited for and delivered.
    while (results.length > 0 || unfinished > 0 || !(exhausted || failure)) {
      if (results.length === 0) await new Promise<void>((wake) => (wakeReader = wake));
      while (results.length > 0) yield results.shift()!;
      wakeFeeder?.();
    }
    if (failure) throw failure.error;
  } finally {
    stop.abort();
    wakeFeeder?.();
  }
}

/**
 * An Observable cannot be paused, so its items wait in the bounded queue, like any other call.
 * @internal
 */
export function mapObservable<Item, Result>(
  node: CompartmentNode,
  source: Observable<Item>,
  work: Work<Item, Result>,
  options: MapOptions<Item>,
): Observable<Result> {
  const context = currentContext();
  return new Observable<Result>((subscriber) => {
    const stop = new AbortController();
    const origin = { cancellation: new SignalCancellation(stop.signal), keepsOrder: true };
    subscriber.add(() => stop.abort());
    const execute = async (item: Item): Promise<Result[]> => {
      let started = false;
      let endsStream = false;
      const start = (permit: Permit): Result | PromiseLike<Result> => {
        started = true;
        const fail = (error: unknown): void => {
          endsStream = !stop.signal.aborted;
          stopAfter(permit, error, stop);
        };
        try {
          const result = work(item, permit);
          if (!isThenable(result)) return result;
          const promise = Promise.resolve(result);
          // On the side, so that the slot is held no longer than the work lasts.
          promise.catch(fail);
          return promise;
        } catch (error) {
          fail(error);
          throw error;
        }
      };
      try {
        return [await submit(node, buildCall(node, options.classify?.(item), origin), start, true)];
      } catch (error) {
        if (!started && divert(options, item, error)) return [];
        // The abort of another item must not overtake the error that caused it.
        if (stop.signal.aborted && !endsStream) return [];
        throw error;
      }
    };
    const results = mergeMap((item: Item) => runInContext(context ?? currentContext(), () => execute(item)));
    return source.pipe(results, mergeAll()).subscribe(subscriber);
  });
}
