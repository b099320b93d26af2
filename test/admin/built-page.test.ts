import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

const names = readdirSync('lib/admin/page');
const paths = names.map((name) => (name === 'index.html' ? '/' : `/${name}`));

it.each([
  ['module', 'await import'],
  ['commonjs', 'require'],
])('the built package serves every file of the page, as %s', async (type, load) => {
  const script = `(async () => {
    const { BulkheadRegistry } = ${load}('nestjs-bulkhead');
    const { BulkheadAdminServer } = ${load}('nestjs-bulkhead/admin');
    const admin = new BulkheadAdminServer(new BulkheadRegistry(), { port: 0 });
    await admin.listen();
    const read = async (path) => (await fetch(admin.url + path)).text();
    console.log(JSON.stringify(await Promise.all(${JSON.stringify(paths)}.map(read))));
    await admin.close();
  })()`;
  const { stdout } = await promisify(execFile)(process.execPath, [`--input-type=${type}`, '--eval', script]);
  expect(paths).toContain('/');
  expect(JSON.parse(stdout)).toEqual(names.map((name) => readFileSync(`lib/admin/page/${name}`, 'utf8')));
});
