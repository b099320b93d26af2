// Made-up tool outputs of a given size, the same in every run.
const PACKAGES = ['parser', 'http-client', 'scheduler', 'ledger', 'templates', 'auth', 'search-index'];
const VERBS = ['parses', 'rejects', 'retries', 'rounds', 'caches', 'streams', 'renders', 'validates'];
const NOUNS = ['an empty order', 'a late payment', 'nested groups', 'the last page', 'a bad header'];

const pick = (words, n) => words[n % words.length];
const hex = (n) => (Math.imul(n + 1, 0x9e3779b1) >>> 0).toString(16);

function lines(bytes, lineAt) {
  const all = [];
  for (let n = 0, size = 0; size < bytes; n++) size += all[all.push(lineAt(n)) - 1].length + 1;
  return all.join('\n');
}

const failure = (n) =>
  `\x1b[31m  ✗ ${pick(VERBS, n)} ${pick(NOUNS, n)}, case ${n}\x1b[0m\n` +
  `    AssertionError: expected ${n % 977} to equal ${n % 991}\n` +
  `        at check (/build/src/${pick(PACKAGES, n)}/check.js:${n % 300}:17)\n` +
  `        at process.processTicksAndRejections (node:internal/process/task_queues:95:5)`;

function buildLine(n) {
  if (n % 500 === 499) return failure(n);
  if (n % 50 === 49) return `warning: ${pick(PACKAGES, n)}@${n % 9}.${n % 31}.0 is deprecated`;
  if (n % 4 === 0)
    return `Fetching ${pick(PACKAGES, n)}-${hex(n)}.tgz 10%\rFetching 60%\rFetched ${n % 900} kB`;
  if (n % 4 === 1)
    return `[${n}] Compiling src/${pick(PACKAGES, n)}/unit_${hex(n)}.c -O2 -Wall -o out/${n}.o`;
  return `\x1b[32m  ✓\x1b[0m ${pick(PACKAGES, n)} ${pick(VERBS, n)} ${pick(NOUNS, n)} (${n % 83} ms)`;
}

const sourceLine = (n) => `  const unit_${hex(n)} = ${pick(VERBS, n)}(${n % 97}); // ${pick(NOUNS, n)}`;

function changedFile(n) {
  const path = `src/${pick(PACKAGES, n)}/${hex(n)}.js`;
  const hunk = (at) =>
    `@@ -${at},3 +${at},3 @@\n ${sourceLine(n)}\n-${sourceLine(n + at)}\n+${sourceLine(n + 1)}\n }`;
  return `diff --git a/${path} b/${path}\n--- a/${path}\n+++ b/${path}\n${[10, 50, 90].map(hunk).join('\n')}`;
}

const section = (n) =>
  `<section class="order"><h2>Order ${n}</h2><p>It ${pick(VERBS, n)} <a href="/${hex(n)}">${pick(NOUNS, n)}</a> &amp; more.</p><script>track(${n})</script></section>`;

export const INPUTS = {
  'build log': (bytes) => lines(bytes, buildLine),
  'every test fails': (bytes) => lines(bytes, failure),
  'JSON rows': (bytes) =>
    `[${lines(bytes, (n) => `${JSON.stringify({ id: n, sku: hex(n), note: pick(NOUNS, n), tags: [pick(VERBS, n)] })},`)}null]`,
  'JSON test report': (bytes) =>
    `[${lines(bytes, (n) => `${JSON.stringify({ title: pick(NOUNS, n), status: n % 50 ? 'passed' : 'failed', failureMessages: n % 50 ? [] : [failure(n)] })},`)}null]`,
  diff: (bytes) => lines(bytes, changedFile),
  source: (bytes) => lines(bytes, sourceLine),
  CSV: (bytes) => `id,sku,note\n${lines(bytes, (n) => `${n},${hex(n)},"${pick(NOUNS, n)}"`)}`,
  HTML: (bytes) => `<!doctype html><title>Orders</title>${lines(bytes, section)}`,
  'one letter': (bytes) => Buffer.alloc(bytes, 'a').toString(),
};
