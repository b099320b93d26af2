import { createHash } from 'node:crypto';
import type { Steps } from './pacing.js';
import { slices } from './text.js';

/** A digest of some small values and a text of any length. */
export function* digestOf(values: unknown[], text = ''): Steps<string> {
  const hash = createHash('sha256').update(JSON.stringify(values));
  for (const piece of slices(text, 262_144)) {
    hash.update(piece);
    yield;
  }
  return hash.digest('base64url');
}
