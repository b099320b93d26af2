// Asks for the fleet's status each second, and says so when what is shown has grown old.
import { getFleet } from './api.js';
import { refreshCompartment } from './compartment-dialog.js';
import { showCompartments } from './compartments.js';
import { showContext } from './context.js';
import { age, joined } from './format.js';
import { showNotices } from './notices.js';
import { showOverrides } from './overrides.js';
import { picker, showProcesses } from './processes.js';
import { showSummary } from './summary.js';
import { showTenants } from './tenants.js';
import { toTree } from './tree.js';
import { find, setAttribute, setText } from './view.js';

const REFRESH_MS = 1000;
const STALE_MS = 3500;

const signIn = find('#sign-in');
const filter = find('#filter');
let view;
let answeredAt = Date.now();
let failure;
let asked = 0;

function show(fleet) {
  view = { ...fleet, compartments: toTree(fleet.compartments) };
  answeredAt = Date.now();
  failure = undefined;
  signIn.hidden = true;
  find('main').hidden = false;
  showProcesses(view);
  showSummary(view);
  showNotices(view);
  showOverrides(view);
  showLists();
  showContext(view.context);
  refreshCompartment(view);
  showConnection();
}

function showLists() {
  const wanted = filter.value.trim().toLowerCase();
  const matches = (text) => text.toLowerCase().includes(wanted);
  showTenants(view, matches);
  showCompartments(view, matches);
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
  find('dialog[open]')?.close();
  find('main').hidden = picker.hidden = true;
  signIn.hidden = false;
  signIn.elements.token.focus();
}

async function refresh() {
  if (!signIn.hidden) return;
  const turn = ++asked;
  const fleet = await getFleet(picker.value).catch((error) => {
    failure = error.statusCode ? error.message : 'No answer.';
    if (error.statusCode === 401) askForToken();
    showConnection();
  });
  // An answer from before a change must not replace one from after it.
  if (fleet && turn === asked) show(fleet);
}

async function keepRefreshing() {
  await refresh().catch(reportError);
  setTimeout(keepRefreshing, REFRESH_MS);
}

signIn.onsubmit = async (event) => {
  event.preventDefault();
  const { token } = signIn.elements;
  setText(find('#sign-in-error'), '');
  try {
    show(await getFleet('', token.value.trim()));
    token.value = '';
  } catch (error) {
    setText(find('#sign-in-error'), error.statusCode ? error.message : 'No answer from the server.');
    token.select();
  }
};

picker.onchange = refresh;
document.addEventListener('changed', refresh);
find('main').oninput = showLists;

document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target.matches('[type=search], form *, dialog *')) return;
  event.preventDefault();
  filter.select();
});

setInterval(showConnection, REFRESH_MS);
void keepRefreshing();
