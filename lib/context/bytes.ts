import { types } from 'node:util';
import type { Steps } from './pacing.js';

const BATCH_BYTES = 262_144;

export function isBytes(value: unknown): value is Uint8Array | ArrayBuffer {
  return types.isUint8Array(value) || types.isArrayBuffer(value);
}

/** UTF-8, in steps. */
export function* decode(value: Uint8Array | ArrayBuffer): Steps<string> {
  const bytes = types.isUint8Array(value) ? value : new Uint8Array(value);
  const decoder = new TextDecoder();
  let text = '';
  for (let at = 0; at < bytes.length; at += BATCH_BYTES) {
    yield;
    text += decoder.decode(bytes.subarray(at, at + BATCH_BYTES), { stream: true });
  }
  return text + decoder.decode();
}
