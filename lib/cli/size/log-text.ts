import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { decode } from '../input.js';

const HEAD_CHARACTERS = 5_000_000;

/** The first pieces of a file's text, or of standard input for `-`, and the whole text. Gzip is undone. */
export async function readText(file: string): Promise<[head: string[], whole: AsyncIterable<string>]> {
  const [head, stored] = await peek<Buffer>(file === '-' ? process.stdin : createReadStream(file), 2);
  const isGzip = Buffer.concat(head).toString('hex', 0, 2) === '1f8b';
  return peek<string>(decode(isGzip ? pipeline(stored, createGunzip(), () => {}) : stored), HEAD_CHARACTERS);
}

async function peek<T extends Buffer | string>(
  pieces: AsyncIterable<T>,
  length: number,
): Promise<[T[], AsyncIterable<T>]> {
  const iterator = pieces[Symbol.asyncIterator]();
  const head: T[] = [];
  for (let next; length > 0 && !(next = await iterator.next()).done; length -= next.value.length)
    head.push(next.value);
  async function* whole(): AsyncGenerator<T> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [head, whole()];
}
