// Compiles lib/ twice, as ESM and as CommonJS. Types are checked by `npm run typecheck`.
import { execFile } from 'node:child_process';
import { chmod, copyFile, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import ts from 'typescript';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

async function compile(project, outDir) {
  await rm(outDir, { recursive: true, force: true });
  await promisify(execFile)(process.execPath, [tsc, '--noCheck', '-p', project]);
}

/** Replaces the module that reads the admin page's files with one that holds their text. */
async function embedAdminPage() {
  const files = {};
  for (const name of await readdir('lib/admin/page'))
    files[name] = await readFile(`lib/admin/page/${name}`, 'utf8');
  const json = JSON.stringify(files, null, 2);
  await writeFile('dist/esm/admin/page-files.js', `export const PAGE_FILES = ${json};\n`);
  await writeFile('dist/cjs/admin/page-files.js', `exports.PAGE_FILES = ${json};\n`);
}

/** Keeps only the declarations that an entry leads to, and gives CommonJS the same ones. */
async function shareDeclarations() {
  const { exports } = JSON.parse(await readFile('package.json', 'utf8'));
  const declarationOf = (file) => file.replace(/\.js$/, '.d.ts');
  const reached = new Set(
    Object.values(exports).flatMap((entry) => (entry.import ? join(declarationOf(entry.import)) : [])),
  );
  for (const file of reached) {
    const { importedFiles } = ts.preProcessFile(await readFile(file, 'utf8'));
    for (const { fileName } of importedFiles)
      if (fileName.startsWith('.')) reached.add(join(dirname(file), declarationOf(fileName)));
  }
  for (const name of await readdir('dist/esm', { recursive: true })) {
    const file = join('dist/esm', name);
    if (reached.has(file)) await copyFile(file, join('dist/cjs', name));
    else if (name.endsWith('.d.ts')) await rm(file);
  }
}

await Promise.all([compile('tsconfig.build.json', 'dist/esm'), compile('tsconfig.cjs.json', 'dist/cjs')]);
await shareDeclarations();
await embedAdminPage();
await writeFile('dist/cjs/package.json', '{ "type": "commonjs" }\n');
await chmod('dist/esm/cli/main.js', 0o755);
