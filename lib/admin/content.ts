import { extname } from 'node:path';
import { PAGE_FILES } from './page-files.js';

/** The body of a response, and its media type. */
export interface Content {
  type: string;
  body: string;
}

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

/** The files of the page, by the path at which each is served. */
export const PAGE = new Map<string, Content>();
for (const [name, body] of Object.entries(PAGE_FILES)) {
  const type = MEDIA_TYPES[extname(name)];
  if (type !== undefined) PAGE.set(name === 'index.html' ? '/' : `/${name}`, { type, body });
}

export function asJson(value: unknown): Content {
  return { type: 'application/json', body: JSON.stringify(value) };
}
