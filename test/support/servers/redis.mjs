import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort } from '../ports.mjs';
import { program } from './programs.mjs';
import { inSandbox } from './sandbox.mjs';

/**
 * Starts a Redis that saves nothing; `args` go to redis-server, and `flavor: 'valkey'` starts Valkey instead.
 * `kill()` crashes it, and `restart()` brings it back empty on the same port with a new `pid`, killing it first
 * if it still runs.
 */
export function startRedis({ args = [], flavor = 'redis' } = {}) {
  return inSandbox(flavor, async (sandbox) => {
    const port = await freePort();
    const settings = ['--bind', '127.0.0.1', '--port', port, '--save', ''];
    // The default bus port, port + 10000, may be taken or past 65535.
    if (args.includes('--cluster-enabled')) settings.push('--cluster-port', await freePort());
    let server;

    async function restart() {
      await server?.stop();
      const cwd = await mkdtemp(join(sandbox.folder, 'data-'));
      server = sandbox.spawn(program(flavor), [...settings, ...args], { cwd });
      await server.untilPrinted(/Ready to accept connections/);
    }

    await restart();
    return {
      port,
      url: `redis://127.0.0.1:${port}`,
      get pid() {
        return server.pid;
      },
      kill: () => server.stop(),
      restart,
    };
  });
}
