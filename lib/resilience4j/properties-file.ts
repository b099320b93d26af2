import type { Property } from './property.js';

const DOCUMENT_SEPARATOR = /^[#!]?---\s*$/;
const KEY_AND_VALUE = /^((?:\\.|[^\s:=\\])*)\s*[:=]?(.*)$/s;
const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r', f: '\f' };

/** The documents of a Java properties file, which Spring separates with `#---`. Joined files have `---`. */
export function readProperties(text: string): Property[][] {
  const documents: Property[][] = [[]];
  const lines = text.split('\n');
  for (let at = 0; at < lines.length; at++) {
    if (DOCUMENT_SEPARATOR.test(lines[at]!)) documents.push([]);
    let line = lines[at]!.trimStart();
    if (line === '' || line.startsWith('#') || line.startsWith('!')) continue;
    let entry = '';
    for (; isContinued(line); line = lines[++at]?.trimStart() ?? '') entry += line.slice(0, -1);
    const [, key, value] = KEY_AND_VALUE.exec(entry + line)!;
    documents.at(-1)!.push({ key: unescape(key!), value: unescape(value!).trim() });
  }
  return documents;
}

function isContinued(line: string): boolean {
  let backslashes = 0;
  while (line.at(-1 - backslashes) === '\\') backslashes++;
  return backslashes % 2 === 1;
}

function unescape(text: string): string {
  return text.replaceAll(/\\(?:u([\da-fA-F]{4})|(.))/g, (_, code: string | undefined, letter: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : (ESCAPES[letter] ?? letter),
  );
}
