import { pipeline, type Readable } from 'node:stream';
import { DecodeStream } from 'encoding-sniffer';

/** The text of UTF-8, or of UTF-16 with a byte order mark. An error of `bytes` reaches the reader. */
export function decode(bytes: AsyncIterable<Buffer>): Readable {
  return pipeline(bytes, new DecodeStream({ transportLayerEncodingLabel: 'utf-8' }), () => {});
}

/** Refuses a file that begins with control codes. Zeros alone may lead a log that was truncated in use. */
export function checkIsText(text: string): void {
  // oxlint-disable-next-line no-control-regex
  if (/[^\0][\0-\x08]/.test(text.slice(0, 16)))
    throw new Error(
      'It is not UTF-8 text. If it is a spreadsheet (.xlsx, .xls, .ods), save it as CSV UTF-8.',
    );
}
