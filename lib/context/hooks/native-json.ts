import { isBytes } from './read-content.js';

/** JSON for an SDK's messages, whose files may be bytes or URLs. */
export function toNativeJson(messages: unknown[]): string {
  return JSON.stringify(messages, function (this: Record<string, unknown>, key, written: unknown) {
    const value = this[key];
    if (isBytes(value)) return { $bytes: Buffer.from(new Uint8Array(value)).toString('base64') };
    return value instanceof URL ? { $url: value.href } : written;
  });
}

export function fromNativeJson(json: string): object[] {
  return JSON.parse(json, (_key, value: unknown) => {
    const { $bytes, $url } = Object(value) as Record<string, unknown>;
    if (typeof $bytes === 'string') return new Uint8Array(Buffer.from($bytes, 'base64'));
    return typeof $url === 'string' && URL.canParse($url) ? new URL($url) : value;
  }) as object[];
}
