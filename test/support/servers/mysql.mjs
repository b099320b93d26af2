import { join } from 'node:path';
import { freePort } from '../ports.mjs';
import { program } from './programs.mjs';
import { inSandbox } from './sandbox.mjs';

/** Starts MySQL with the user root, no password, and the database `test`; `args` go to mysqld. */
export function startMySql({ args = [] } = {}) {
  async function start(sandbox) {
    const settings = [
      '--no-defaults',
      `--datadir=${join(sandbox.folder, 'data')}`,
      `--tmpdir=${sandbox.folder}`,
      // Root must be named. The user nobody may not be able to reach a program inside the checkout.
      ...(process.getuid() === 0 ? ['--user=root'] : []),
      '--innodb-redo-log-capacity=8M',
      '--innodb-flush-log-at-trx-commit=0',
      '--innodb-doublewrite=OFF',
      '--skip-log-bin',
    ];
    await sandbox.run(program('mysql'), [...settings, '--initialize-insecure']);
    const port = await freePort();
    const network = ['--bind-address=127.0.0.1', `--port=${port}`, '--socket=mysql.sock', '--mysqlx=OFF'];
    const setUp = `--init-file=${sandbox.write('init.sql', 'CREATE DATABASE test;\n')}`;
    const server = sandbox.spawn(program('mysql'), [...settings, ...network, setUp, ...args]);
    await server.untilPrinted(/ready for connections/);
    return { port, url: `mysql://root@127.0.0.1:${port}/test`, pid: server.pid };
  }
  return inSandbox('mysql', start);
}
