// This runs only from source, as in the tests. In the package, scripts/build.mjs replaces this module with one that
// holds the files' text, because a bundled application has no folder to read them from.
import { readdirSync, readFileSync } from 'node:fs';

const folder = new URL('page/', import.meta.url);

/** The text of each file of the page, by its name. */
export const PAGE_FILES: Record<string, string> = Object.fromEntries(
  readdirSync(folder).map((name) => [name, readFileSync(new URL(name, folder), 'utf8')]),
);
