// Asks for the status each second, and says so when what is shown has grown old.
import { getStatus } from './api.js';
import { showCompartments } from './compartments.js';
import { showContext } from './context.js';
import { refreshDialog } from './dialog.js';
import { age, find, joined, setAttribute, setText } from './view.js';

const REFRESH_MS = 1000;
const STALE_MS = 3500;

const signIn = find('#sign-in');
let answeredAt = Date.now();
let failure;

function show(status) {
  answeredAt = Date.now();
  failure = undefined;
  signIn.hidden = true;
  find('main').hidden = false;
  const { hostname, pid } = status.process;
  setText(find('#process'), joined([hostname, `process ${pid}`, status.readOnly && 'read-only']));
  showCompartments(status);
  showContext(status.context);
  refreshDialog(status);
  showConnection();
}

function showConnection() {
  const silentMs = Date.now() - answeredAt;
  const isStale = signIn.hidden && (failure !== undefined || silentMs > STALE_MS);
  const hasData = !find('main').hidden;
  const state = isStale
    ? (failure ?? 'No answer.')
    : hasData
      ? 'Live'
      : signIn.hidden
        ? 'Connecting'
        : 'Locked';
  document.body.classList.toggle('stale', isStale);
  setAttribute(find('#connection'), 'data-tone', hasData ? 'good' : 'off');
  setText(find('#connection-state'), state);
  setText(find('#connection-age'), isStale && hasData ? `These figures are ${age(silentMs)} old.` : '');
  document.title = joined([isStale ? 'Out of date' : hasData && find('#headline').textContent, 'Bulkheads']);
}

function askForToken() {
  find('dialog').close();
  find('main').hidden = true;
  signIn.hidden = false;
  signIn.elements.token.focus();
}

async function keepRefreshing() {
  if (signIn.hidden) {
    try {
      show(await getStatus());
    } catch (error) {
      failure = error.statusCode ? error.message : 'No answer.';
      if (error.statusCode === 401) askForToken();
    }
  }
  showConnection();
  setTimeout(keepRefreshing, REFRESH_MS);
}

signIn.onsubmit = async (event) => {
  event.preventDefault();
  const { token } = signIn.elements;
  setText(find('#sign-in-error'), '');
  try {
    show(await getStatus(token.value.trim()));
    token.value = '';
  } catch (error) {
    setText(find('#sign-in-error'), error.statusCode ? error.message : 'No answer from the server.');
    token.select();
  }
};

setInterval(showConnection, REFRESH_MS);
void keepRefreshing();
