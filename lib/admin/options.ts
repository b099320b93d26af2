import * as v from 'valibot';
import type { ContextBulkhead } from '../context/index.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { flag, nonEmptyText, numeric, optionsObject, parseOptions } from '../core/config/schema.js';
import { isLoopback } from './loopback.js';

/** Where the admin server listens, and who may use it. */
export interface BulkheadAdminOptions {
  /** Default 9470. 0 takes any free port. */
  port?: number | string;
  /** Default `'127.0.0.1'`. Any address but a loopback one needs a `token`. */
  host?: string;
  /** A secret of 16 characters or more, which reads and changes then need. Default: none, so nothing can be changed. */
  token?: string;
  /** `false` checks the options and opens no port. Default true. */
  enabled?: boolean | string;
  /** Adds its agents and tools to the page. Default: the application's own under Nest, and otherwise none. */
  context?: ContextBulkhead;
}

const isPort = (port: number): boolean => Number.isInteger(port) && port >= 0 && port <= 65_535;
const hasStatus = (input: unknown): boolean =>
  typeof (input as ContextBulkhead | null)?.status === 'function';

const schema = optionsObject({
  port: v.optional(numeric(isPort, 'must be a port from 0 to 65535'), 9470),
  host: v.optional(nonEmptyText, '127.0.0.1'),
  token: v.optional(v.unknown()),
  enabled: v.optional(flag, true),
  context: v.optional(v.custom<ContextBulkhead>(hasStatus, 'must be a ContextBulkhead')),
});

export type AdminSettings = Omit<v.InferOutput<typeof schema>, 'token'> & { token: string | undefined };

export function parseAdminOptions(options: BulkheadAdminOptions): AdminSettings {
  const parsed = parseOptions(schema, options, 'admin');
  const token = parseToken(parsed.token);
  if (token === undefined && !isLoopback(parsed.host)) {
    throw new BulkheadConfigError(
      `admin.host '${parsed.host}' can be reached from other machines, so it needs a token. Set admin.token, or leave admin.host out.`,
    );
  }
  return { ...parsed, token };
}

/** Not checked by the schema, whose errors would quote the token. A secret read from a file often ends in a line break. */
function parseToken(input: unknown = ''): string | undefined {
  const token = typeof input === 'string' ? input.trim() : undefined;
  if (token === '') return undefined;
  if (token !== undefined && /^[!-~]{16,}$/.test(token)) return token;
  throw new BulkheadConfigError(
    'admin.token must be a string of 16 or more ASCII characters, with no spaces. Make one with: openssl rand -hex 16',
  );
}
