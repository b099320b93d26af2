import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { HttpError } from './http-error.js';

const MAX_BODY_BYTES = 4096;

export async function readJson(request: IncomingMessage): Promise<unknown> {
  // Node reads no further than the declared length, so checking that is enough.
  const length = request.headers['content-length'];
  if (length === undefined) throw new HttpError(411, 'Send a JSON body with a Content-Length header.');
  if (Number(length) > MAX_BODY_BYTES) throw new HttpError(413, `The body is over ${MAX_BODY_BYTES} bytes.`);
  return json(request).catch(() => {
    throw new HttpError(400, 'The body must be JSON, such as {"compartment":"payments", …}.');
  });
}
