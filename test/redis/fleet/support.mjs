import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createConnection, createServer } from 'node:net';
import { pipeline } from 'node:stream';

/** Forks replica.mjs. `send` runs one of its commands and gives the result. */
export async function forkReplica() {
  const child = fork(new URL('replica.mjs', import.meta.url), { execArgv: [] });
  const exited = once(child, 'exit');
  const answers = new Map();
  let sent = 0;
  await once(child, 'message');
  child.on('message', (answer) => answers.get(answer.id)(answer));
  return {
    exited,
    signal: (signal) => child.kill(signal),
    async send(command, ...args) {
      const id = ++sent;
      child.send({ id, command, args });
      const { value, error } = await new Promise((resolve) => answers.set(id, resolve));
      if (error) throw Object.assign(new Error(), error);
      return value;
    },
  };
}

/** The network between one replica and Redis. */
export async function startLink(target) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((socket) => {
    if (isCut) return socket.destroy();
    sockets.add(socket);
    pipeline(socket, createConnection(target, '127.0.0.1'), socket, () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return {
    port: server.address().port,
    cut() {
      isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    mend: () => void (isCut = false),
  };
}
