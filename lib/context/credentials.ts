export const MASK = '[masked]';

const HEADER = String.raw`(?:proxy-)?authorization|(?:set-)?cookie|(?:api|private|x(?:-[a-z\d]{1,20}){0,4})-(?:api)?(?:key|token|secret|auth)`;
const KNOWN_HEADER = new RegExp(`^(?:${HEADER})$`, 'i');
/** Outside a list of headers, names such as `key` and `token` are mostly data. */
const LIKELY_HEADER =
  /(?:auth|authentication|authorization|key|token|jwt|secret|password|session|signature)$/i;
const VALUE = String.raw`(?:Bearer|Basic|Token) +[^\s"'\\]+|[\w-]{1,64}=[^\n"'\\]+|[\w.~+/=-]{16,}`;
const WRITTEN_HEADER = new RegExp(String.raw`\b((?:${HEADER})\\?["']?: ?\[?\\?["']?)(?:${VALUE})`, 'gi');

/** Whether the value under this key lists headers, as `headers` and `rawHeaders` do. */
export function holdsHeaders(key: string): boolean {
  return /headers?$/i.test(key);
}

export function isCredentialHeader(name: unknown, amongHeaders: boolean): boolean {
  return typeof name === 'string' && (KNOWN_HEADER.test(name) || (amongHeaders && LIKELY_HEADER.test(name)));
}

/** Whether `object[key]` is a credential header, or the option of a request that becomes one. */
export function isCredential(object: object, key: string, amongHeaders: boolean): boolean {
  if (isCredentialHeader(key, amongHeaders)) return true;
  if (key === 'auth' || key === 'password') return 'headers' in object;
  if (!amongHeaders) return false;
  return key === 'value' && isCredentialHeader((object as { name?: unknown }).name, true);
}

/** The message of an error often quotes the command or the request that failed. */
export function maskHeaders(text: string): string {
  return text.replace(WRITTEN_HEADER, `$1${MASK}`);
}
