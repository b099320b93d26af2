import { BulkheadConfigError } from '../core/model/config-error.js';

/** Takes secrets out of a text, synchronously. */
export type Redact = (text: string) => string;

/** `redact` failed, so its text must go nowhere. */
export class RedactError extends BulkheadConfigError {}

/** The user's function, made to fail with a message that cannot quote the text: a model may be shown it. */
export function checkedRedact(redact: Redact): Redact {
  return (text) => {
    let redacted: unknown;
    try {
      redacted = redact(text);
    } catch (cause) {
      throw new RedactError('redact threw, so the text was neither shown nor saved.', { cause });
    }
    if (typeof redacted === 'string') return redacted;
    // Nobody waits for an async function's result, and its rejection would end the process.
    Promise.resolve(redacted).catch(() => {});
    throw new RedactError(
      `redact must return a string, synchronously, but returned a value of type ${typeof redacted}.`,
    );
  };
}
