import { isScalar, LineCounter, parseAllDocuments, visit } from 'yaml';
import { describeValue } from '../core/util/describe-value.js';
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

  function refuse(offset: number, mistake: string): never {
    throw new Error(`Line ${lineCounter.linePos(offset).line} ${mistake}.`);
  }

  let nodes = 0;
  function flatten(node: unknown, key: string, depth: number): Property[] {
    if (++nodes > MOST_NODES || depth > DEEPEST)
      throw new Error(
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
    if (error) refuse(error.pos[0], `is not valid YAML: ${error.message}`);
    visit(document, {
      Map(_, { items }) {
        const seen = new Set<unknown>();
        for (const key of items.map((item) => item.key).filter((node) => isScalar(node))) {
          if (seen.has(key.value))
            refuse(key.range![0], `is wrong: ${describeValue(key.value)} is given twice`);
          seen.add(key.value);
        }
      },
    });
    const { contents } = document;
    if (documents.length > 1 && isScalar(contents) && contents.value)
      refuse(contents.range[0], 'is not a YAML key. If the text mixes YAML and properties, read each alone');
    return flatten(document.toJS({ mapAsMap: true, maxAliasCount: MOST_ALIASES }), '', 0);
  });
}
