import { fork } from 'node:child_process';
import { once } from 'node:events';

/** Starts the application, sends it these requests, and sends SIGTERM once all have arrived. Times count from then. */
export async function terminate(platform, shutdownTimeout, paths) {
  const child = fork(new URL('app.mjs', import.meta.url), [platform, shutdownTimeout], { execArgv: [] });
  const exited = once(child, 'exit');
  const nextMessage = async () => {
    const [message] = await Promise.race([once(child, 'message'), exited]);
    if (child.exitCode !== null) throw new Error(`The application ended early, with code ${child.exitCode}.`);
    return message;
  };
  const watchdog = setTimeout(() => child.kill('SIGKILL'), 25_000);
  try {
    const port = await nextMessage();
    let signalledAt;
    const timed = (outcome) => ({ ...outcome, ms: performance.now() - signalledAt });
    const answers = paths.map((path) =>
      fetch(`http://127.0.0.1:${port}/${path}`)
        .then(async (response) => ({ status: response.status, body: await response.text() }))
        .then(timed, () => timed({ status: 0, body: '' })),
    );
    do child.send('count');
    while ((await nextMessage()) < paths.length);
    signalledAt = performance.now();
    child.kill('SIGTERM');
    const [, signal] = await exited;
    const exit = timed({ signal });
    return { exit, answers: (await Promise.all(answers)).sort((a, b) => a.ms - b.ms) };
  } finally {
    clearTimeout(watchdog);
    child.kill('SIGKILL');
  }
}
