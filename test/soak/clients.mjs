import { Agent, request } from 'node:http';

/** Each route's clients keep connections of their own, as separate programs would. */
const agents = new Map();

/** Only with a `timeout` does Node drop an idle connection before the server does, which would reset a request. */
const AGENT = { keepAlive: true, maxFreeSockets: Infinity, timeout: 600_000 };

function agentFor(url) {
  if (!agents.has(url)) agents.set(url, new Agent(AGENT));
  return agents.get(url);
}

/** Keeps a generator that falls behind from opening connections without bound. */
const MOST_UNANSWERED = 1500;

/** Resolves to the status once the whole answer is read, to `'left'` if this client hung up, or to an error's code. */
export function ask(url, { method = 'GET', body, headers, leaveAfterMs, readsSlowly } = {}) {
  return new Promise((resolve) => {
    const json = body && { 'content-type': 'application/json' };
    const outgoing = request(url, { method, agent: agentFor(String(url)), headers: { ...json, ...headers } });
    const leave = leaveAfterMs && setTimeout(() => (resolve('left'), outgoing.destroy()), leaveAfterMs);
    const finish = (outcome) => (clearTimeout(leave), resolve(outcome));
    outgoing.on('error', (error) => finish(error.code));
    outgoing.on('response', (incoming) => {
      incoming.on('error', (error) => finish(error.code)).on('end', () => finish(incoming.statusCode));
      if (!readsSlowly) return incoming.resume();
      const reading = setInterval(() => incoming.read(), 200);
      incoming.on('close', () => clearInterval(reading));
    });
    outgoing.end(body && JSON.stringify(body));
  });
}

/**
 * Calls `send` at random moments, whether or not earlier calls have been answered, and counts the outcomes.
 * It stops by itself after `seconds`, and resolves when every call has ended.
 */
export function arrivals(perSecond, seconds, send) {
  const outcomes = {};
  const unanswered = new Set();
  const endsAt = performance.now() + seconds * 1000;
  let nextAt = performance.now();
  return new Promise((resolve) => {
    const tick = setInterval(() => {
      for (
        ;
        nextAt <= Math.min(performance.now(), endsAt);
        nextAt -= (Math.log(1 - Math.random()) * 1000) / perSecond
      ) {
        const call = (unanswered.size < MOST_UNANSWERED ? send() : Promise.resolve('not sent')).then(
          (outcome) => {
            outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
            unanswered.delete(call);
          },
        );
        unanswered.add(call);
      }
      if (nextAt <= endsAt) return;
      clearInterval(tick);
      resolve(Promise.all(unanswered).then(() => outcomes));
    }, 2);
  });
}

export function closeConnections() {
  agents.forEach((agent) => agent.destroy());
}
