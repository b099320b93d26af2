// Talks to the server. The token stays in this tab, and travels only in a header.
const TOKEN_KEY = 'nestjs-bulkhead.token';
const TIMEOUT_MS = 10000;

export const getFleet = (process, token) => ask(`fleet?${new URLSearchParams({ process })}`, {}, token);

export const post = (path, body) => ask(path, { method: 'POST', body: JSON.stringify(body) });

// Throws an error with a statusCode if the server refused, and without one if it did not answer.
async function ask(path, init, token = sessionStorage.getItem(TOKEN_KEY)) {
  if (token && /[^!-~]/.test(token)) throw httpError(401, 'The token is wrong.');
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...init, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = await response.json();
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN_KEY))
    sessionStorage.removeItem(TOKEN_KEY);
  if (!response.ok) throw httpError(response.status, body.message);
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  return body;
}

function httpError(statusCode, message) {
  return Object.assign(new Error(message), { statusCode });
}
