import { Properties } from 'properties-file/parser';
import { decode } from 'whatwg-encoding';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { Property } from './property.js';
import { readYaml } from './yaml-file.js';

const LONGEST_FILE = 1_000_000;

/** `key=value`, `key:value` or `key value`, none of which is an entry of a YAML mapping. */
const PROPERTIES_ENTRY = /^\s*\w[^\s:=]*(\s*=|:\S|\s+[^\s:#])/;
/** `key:` with nothing after it but an anchor, a comment or the mark of a block of text. */
const YAML_PARENT = /^[^=]*:(\s+[&#|>].*)?$/;

/** The documents of a Spring YAML or properties file. */
export function readSpringFile(file: string | Uint8Array): Property[][] {
  const contents = typeof file === 'string' ? file : decode(Buffer.from(file), 'UTF-8');
  if (contents.length > LONGEST_FILE)
    throw new BulkheadConfigError(
      `The file has over ${LONGEST_FILE} characters. Pass only its resilience4j sections.`,
    );
  if (contents.includes('\0'))
    throw new BulkheadConfigError('The file is binary, or UTF-16 read as UTF-8. Pass readFileSync(path).');
  // Files that were joined have a byte-order mark each.
  const text = contents.replaceAll('\uFEFF', '').replaceAll(/\r\n?/g, '\n');
  try {
    if (!isProperties(text)) return readYaml(text);
    // Spring separates documents with `#---`, and joined files have `---`.
    return text.split(/^[#!]?---[ \t]*$/m).map((document) => new Properties(document).getProperties());
  } catch (cause) {
    throw new BulkheadConfigError(`The file cannot be read: ${(cause as Error).message}`, { cause });
  }
}

function isProperties(text: string): boolean {
  const lines = text.split('\n').filter((line) => !/^\s*([#!]|$)/.test(line));
  const indentOf = (line = ''): number => line.search(/\S/);
  const nests = lines.some(
    (line, at) => indentOf(lines[at + 1]) > indentOf(line) && YAML_PARENT.test(line.trimEnd()),
  );
  // `key: value` is both. Only the line between documents then tells them apart.
  const hasPropertiesDocuments = /^#---\s*$/m.test(text) && !/^---/m.test(text);
  return !nests && (hasPropertiesDocuments || lines.some((line) => PROPERTIES_ENTRY.test(line)));
}
