import { finished, Stream, type Duplex } from 'node:stream';
import { StreamableFile } from '@nestjs/common';
import { onceAbandoned } from './abandoned.js';
import { watchCalls } from '../../core/util/watch-calls.js';

/** If a provider has returned an open stream, returns true, and calls `done` when it closes or lies unused. */
export function continuesInStream(value: unknown, done: () => void): boolean {
  const stream = value instanceof StreamableFile ? value.getStream() : value;
  if (stream instanceof Stream) return followNodeStream(stream as Duplex, done);
  if (!(stream instanceof ReadableStream)) return false;
  // A web stream does not show whether it is being read.
  const timer = onceAbandoned(done);
  finished(stream as never, () => (clearTimeout(timer), done()));
  return true;
}

/** It adds no listener for `data`, which would start the flow, or for `error`, which would hide one. */
function followNodeStream(stream: Duplex, done: () => void): boolean {
  if (!stream.readable && !stream.writable) return false;
  const hasReaderWaiting = (): boolean =>
    stream.readableLength === 0 && (stream.readableFlowing === true || stream.listenerCount('readable') > 0);
  const end = (): void => {
    clearTimeout(timer);
    stream.off('end', end).off('close', end);
    done();
  };
  const timer = onceAbandoned(() => (hasReaderWaiting() ? timer.refresh() : end()));
  watchCalls(stream, ['read', 'write'], () => timer.refresh());
  stream.on('end', end).on('close', end);
  return true;
}
