import { createReadStream } from 'node:fs';
import { extname } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import * as v from 'valibot';
import { LineCounter, parseDocument } from 'yaml';
import { parseOptions } from '../../core/config/schema.js';
import { parseLayout, type Layout, type ShardRouterOptions } from '../../routing/shards/layout.js';
import { ShardRouter } from '../../routing/shards/shard-router.js';
import { checkIsText, decode } from '../input.js';
import { parseTenantList } from './tenant-list.js';

/** A layout, and the router that it makes. */
export interface RoutedLayout extends Omit<Layout, 'seed'> {
  router: ShardRouter;
}

export function readLayout(path: string, seed: string): Promise<RoutedLayout> {
  return read(path, (text) => {
    const content = parseYaml(text);
    if (typeof content !== 'object' || content === null || Array.isArray(content))
      throw new Error('A layout must be an object with nodes and shardSize, and a comment starts with #.');
    if ('seed' in content)
      throw new Error(
        'The seed is a secret. Take it out of the layout, and set BULKHEAD_SEED or use --seed-file.',
      );
    const options = { ...content, seed } as ShardRouterOptions;
    const { shared, pools } = parseLayout(options);
    return { shared, pools, router: new ShardRouter(options) };
  });
}

export function readTenants(path: string): Promise<string[]> {
  return read(path, (text) => {
    const tenants = parseTenants(text, extname(path).toLowerCase());
    if (tenants.length === 0) throw new Error('It lists no tenants.');
    return tenants;
  });
}

export function readSeed(path: string): Promise<string> {
  return read(path, (text) => {
    const [seed, ...others] = text.split('\n').filter((line) => line.trim() !== '');
    // Space could be part of the seed or a slip, and a wrong guess would misplace every tenant.
    if (seed === undefined || others.length > 0 || seed !== seed.trim())
      throw new Error('It must hold only the seed, on one line, with no space before or after it.');
    return seed;
  });
}

async function read<T>(path: string, parse: (text: string) => T): Promise<T> {
  try {
    const text = await readAll(decode(createReadStream(path)));
    checkIsText(text);
    // A name with a letter that was guessed would get another tenant's shard.
    if (text.includes('\uFFFD')) throw new Error('It has letters that are not UTF-8. Save it as UTF-8.');
    return parse(text.replace(/\r\n?/g, '\n'));
  } catch (cause) {
    throw new Error(`${path}: ${(cause as Error).message}`, { cause });
  }
}

/** JSON is YAML too. Every value but null is read as text, so that a node or tenant called 007 or no keeps its name. */
function parseYaml(text: string): unknown {
  const lineCounter = new LineCounter();
  // A pretty error would quote the line, which may hold a secret.
  const document = parseDocument(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    prettyErrors: false,
    lineCounter,
  });
  const [error] = document.errors;
  if (!error) return document.toJS();
  const cause = error.code === 'MULTIPLE_DOCS' ? 'A second document begins. Keep only one' : error.message;
  throw new Error(`Line ${lineCounter.linePos(error.pos[0]).line}: ${cause}.`);
}

const namesSchema = v.array(v.string('must be a string'), 'must be a list of strings');

function parseTenants(text: string, extension: string): string[] {
  if (extension === '.json') return parseOptions(namesSchema, JSON.parse(text), 'tenants');
  if (extension === '.yaml' || extension === '.yml')
    return parseOptions(namesSchema, parseYaml(text), 'tenants');
  return parseTenantList(text, extension === '.csv' || extension === '.tsv');
}
