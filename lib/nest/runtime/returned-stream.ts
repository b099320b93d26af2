import type { ServerResponse } from 'node:http';
import { finished, Stream, type Duplex } from 'node:stream';
import { StreamableFile } from '@nestjs/common';
import { onceAbandoned, UnreadTimer } from './abandoned.js';
import { followClient } from './stream-client.js';
import { watchCalls } from '../../core/util/watch-calls.js';

/** If a provider has returned an open stream, returns true, and calls `done` when it closes or lies unused. */
export function continuesInStream(
  value: unknown,
  response: ServerResponse | undefined,
  done: () => void,
): boolean {
  const stream = value instanceof StreamableFile ? value.getStream() : value;
  if (stream instanceof Stream) return followNodeStream(stream as Duplex, response, done);
  if (!(stream instanceof ReadableStream)) return false;
  // A web stream shows that it has a reader, but not whether that still reads.
  const end = (): void => (clearTimeout(limit), unread.stop(), done());
  const limit = onceAbandoned(end);
  const unread = new UnreadTimer(() => stream.locked, followClient(response), end);
  finished(stream as never, end);
  return true;
}

/** It adds no listener for `data`, which would start the flow, or for `error`, which would hide one. */
function followNodeStream(stream: Duplex, response: ServerResponse | undefined, done: () => void): boolean {
  if (!stream.readable && !stream.writable) return false;
  const hasReaderWaiting = (): boolean =>
    stream.readableLength === 0 && (stream.readableFlowing === true || stream.listenerCount('readable') > 0);
  const end = (): void => {
    timer.stop();
    stream.off('end', end).off('close', end);
    done();
  };
  // One that is written to may be waiting for its source.
  const hasClientLeft = stream.readable ? followClient(response) : (): boolean => false;
  const timer = new UnreadTimer(hasReaderWaiting, hasClientLeft, end);
  watchCalls(stream, ['read', 'write'], () => timer.refresh());
  stream.on('end', end).on('close', end);
  return true;
}
