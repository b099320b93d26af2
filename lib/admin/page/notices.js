// Says what has become of the fleet's processes, which the figures would not show.
import { clock, count, counted, listed, processName } from './format.js';
import { fieldsOf, find, keyedList, setText } from './view.js';

const YOUNG_MS = 5 * 60000;

const fields = fieldsOf(find('#notices'));
const noticeList = keyedList(fields.list, 'text-item');
const known = new Map();
// These two stay until they are dismissed.
const gone = new Map();
let restart;
let earlier;

export function showNotices(view) {
  noteChanges(view);
  const { processes, unanswered, store, now } = view;
  const young = processes.filter(({ startedAt }) => now - startedAt < YOUNG_MS);
  const notices = [
    store === 'down' && `This is one process alone, and overrides cannot be changed. ${view.storeError}`,
    unanswered.length &&
      `${counted(unanswered.length, 'process', 'processes')} did not answer in time, so the figures are incomplete.`,
    young.length &&
      young.length < processes.length &&
      `Started in the last 5 minutes: ${listed(young.map(processName))}.`,
    restart,
    gone.size &&
      store !== 'none' &&
      `No longer in the fleet: ${listed([...gone.values()].map(processName))}.`,
    ...[...gone.values()].map(lossOf),
  ].filter(Boolean);
  noticeList([...notices.entries()], ({ root }, text) => setText(root, text));
  fields.root.hidden = notices.length === 0;
  fields.dismiss.hidden = gone.size === 0 && restart === undefined;
}

function noteChanges(view) {
  const { processes, processId, unanswered, store } = view;
  const { startedAt } = processes.find(({ id }) => id === processId);
  // Behind a load balancer, another process may answer though none has restarted.
  const hasRestarted = !known.has(processId) && startedAt > earlier?.now;
  if (hasRestarted) {
    const lost = store === 'none' ? earlier.overrides.length : 0;
    restart = `The application restarted at ${clock(startedAt)}, and its figures began again.`;
    if (lost > 0)
      restart += ` ${counted(lost, 'override')} ended with it, which a fleetStore would have kept.`;
  }
  const isListComplete = store === 'up' || (store === 'none' && hasRestarted);
  for (const [id, process] of isListComplete ? known : []) {
    if (unanswered.includes(id)) continue;
    known.delete(id);
    gone.set(id, process);
  }
  for (const process of processes) {
    known.set(process.id, process);
    gone.delete(process.id);
  }
  earlier = view;
}

function lossOf(process) {
  const resizes = process.resized.map((each) => `${each.compartment} to ${count(each.maxConcurrentCalls)}`);
  return resizes.length && `The resize of ${listed(resizes)} is lost: it ended with ${processName(process)}.`;
}

fields.dismiss.onclick = () => {
  gone.clear();
  restart = undefined;
  showNotices(earlier);
};
