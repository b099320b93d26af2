import { rm } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';

const MIB = 2 ** 20;
const MAX_READ_AHEAD = 16 * MIB;
const MAX_READ_AHEAD_IN_ALL = 64 * MIB;
const CHECK_INTERVAL_MS = 25;

let readAheadInAll = 0;

/**
 * Lets a waiter's unread body gather in memory, up to a bound. Over HTTP/1 a hang-up arrives behind the bytes that
 * were sent before it, so nothing else can show it.
 */
export function readAhead(raw: ServerResponse): void {
  const request: IncomingMessage = raw.req;
  const isUnread = (): boolean => request.readableFlowing === null && request.complete === false;
  if (request?.httpVersionMajor !== 1 || !isUnread()) return;
  // Node marks a request with no body as complete only after it has handed it over.
  const { 'content-length': length = '0', 'transfer-encoding': encoding } = request.headers;
  if (length === '0' && encoding === undefined) return;
  let granted = 0;
  const timer = setInterval(() => {
    if (!isUnread() || request.destroyed || raw.writableEnded) {
      clearInterval(timer);
      readAheadInAll -= granted;
      return;
    }
    const size = request.readableHighWaterMark;
    const isAllowed = size * 2 <= MAX_READ_AHEAD && readAheadInAll + size <= MAX_READ_AHEAD_IN_ALL;
    if (request.readableLength < size || !isAllowed) return;
    // Asking for more than there is takes nothing, and raises the high-water mark.
    request.read(request.readableLength + 1);
    const growth = request.readableHighWaterMark - size;
    granted += growth;
    readAheadInAll += growth;
  }, CHECK_INTERVAL_MS).unref();
  // Node discards the rest of a body only if nobody has asked for any of it.
  raw.once('finish', () => request.readableFlowing === null && request.resume());
}

/** Where multer and Nest's own upload interceptors list what they stored. */
interface WithUploads {
  file?: unknown;
  files?: object;
}

/** The files that were written to disk for this request. */
export function uploadsOf({ file, files }: WithUploads): string[] {
  if (file === undefined && files === undefined) return [];
  const listed = [file, ...Object.values(files ?? {})].flat() as ({ path?: unknown } | undefined)[];
  return listed.map((upload) => upload?.path).filter((path) => typeof path === 'string');
}

export function removeUploads(paths: string[]): void {
  for (const path of paths) rm(path, { force: true }, () => {});
}
