import { freePort } from '../ports.mjs';
import { program } from './programs.mjs';
import { inSandbox } from './sandbox.mjs';

/** Starts an MQTT broker that drops nothing for a slow subscriber. */
export function startMosquitto() {
  return inSandbox('mosquitto', async (sandbox) => {
    const port = await freePort();
    const settings = `listener ${port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n`;
    const server = sandbox.spawn(program('mosquitto'), ['-c', sandbox.write('mosquitto.conf', settings)]);
    await server.untilPrinted(/mosquitto version \S+ running/);
    return { port, url: `mqtt://127.0.0.1:${port}`, pid: server.pid };
  });
}
