import { isScalar, LineCounter, parseAllDocuments, visit, type Document } from 'yaml';
import { BulkheadConfigError } from '../core/config-error.js';
import { describeValue } from '../core/schema.js';
import type { Property } from './property.js';

// Aliases let a small file stand for a huge tree, or an endless one.
const MOST_NODES = 200_000;
const MOST_ALIASES = 1000;
const DEEPEST = 100;

/** The documents of a YAML file, flattened. */
export function readYaml(text: string): Property[][] {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, {
    lineCounter,
    prettyErrors: false,
    // Scalars stay as they are written, so that an instance named 007 keeps its name.
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    // The library's own check is quadratic in the number of keys.
    uniqueKeys: false,
  });

  let nodes = 0;
  function flatten(node: unknown, key: string, depth: number): Property[] {
    if (++nodes > MOST_NODES || depth > DEEPEST)
      throw new BulkheadConfigError(
        `The YAML expands to over ${MOST_NODES} values or ${DEEPEST} levels. Look for an alias that includes itself.`,
      );
    if (!(node instanceof Map || Array.isArray(node)))
      return [{ key, value: typeof node === 'string' ? node.trim() : '' }];
    const children: [string, unknown][] = Array.isArray(node)
      ? node.map((item, index) => [`[${index}]`, item])
      : Array.from(node, ([name, child]) => [String(name), child]);
    if (children.length === 0) return [{ key, value: '' }];
    return children.flatMap(([name, child]) =>
      flatten(child, key === '' || name.startsWith('[') ? key + name : `${key}.${name}`, depth + 1),
    );
  }

  return documents.map((document) => {
    // Maven fills in `@project.version@` before Spring reads the file, so source files are full of them.
    const error = document.errors.find(
      ({ code, pos }) => code !== 'BAD_SCALAR_START' || text[pos[0]] !== '@',
    );
    const mistake = error ? { offset: error.pos[0], cause: error.message } : findRepeatedKey(document);
    if (mistake)
      throw new BulkheadConfigError(
        `Line ${lineCounter.linePos(mistake.offset).line} is not valid YAML: ${mistake.cause}.`,
      );
    const { contents } = document;
    if (documents.length > 1 && isScalar(contents) && contents.value)
      throw new BulkheadConfigError(
        `Line ${lineCounter.linePos(contents.range[0]).line} is not a YAML key. If the text mixes YAML and properties, read each on its own.`,
      );
    return flatten(resolveAliases(document), '', 0);
  });
}

function findRepeatedKey(document: Document): { offset: number; cause: string } | undefined {
  let mistake: { offset: number; cause: string } | undefined;
  visit(document, {
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value))
          mistake ??= { offset: key.range![0], cause: `${describeValue(key.value)} is given twice` };
        seen.add(key.value);
      }
    },
  });
  return mistake;
}

function resolveAliases(document: Document): unknown {
  try {
    return document.toJS({ mapAsMap: true, maxAliasCount: MOST_ALIASES });
  } catch (cause) {
    throw new BulkheadConfigError(`The YAML cannot be read: ${(cause as Error).message}.`, { cause });
  }
}
