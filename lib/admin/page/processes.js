// The choice of a process, and notices of what has become of the fleet's processes.
import { clock, count, counted, joined, listed, processName, rate } from './format.js';
import { fieldsOf, find, keyedList, setText } from './view.js';

const YOUNG_MS = 5 * 60000;

export const picker = find('#picker');
const optionList = keyedList(picker, 'option-item');
const fields = fieldsOf(find('#notices'));
const noticeList = keyedList(fields.list, 'text-item');
const known = new Map();
let earlier;
// Notices that stay until they are dismissed, since they cannot be seen in the figures afterwards.
const kept = new Map();

export function showProcesses(view) {
  const { processes, processId, picked = '', readOnly, now } = view;
  const shown = processes.find(({ id }) => id === (picked || processId));
  const choices = processes.map((each) => [
    each.id,
    joined([processName(each), each.rejectedPerSecond && `${rate(each.rejectedPerSecond)} refused`]),
  ]);
  picker.hidden = processes.length === 1;
  // An open list would change under the finger.
  if (document.activeElement !== picker || picker.length !== choices.length + 1) {
    optionList([['', `All ${processes.length} processes`], ...choices], ({ root }, label, id) => {
      root.value = id;
      setText(root, label);
    });
  }
  if (!picker.value) picker.value = '';
  const started = (picked || picker.hidden) && `started ${clock(shown.startedAt)}`;
  setText(find('#process'), joined([picker.hidden && processName(shown), started, readOnly && 'read-only']));

  noteChanges(view);
  const young = processes.filter(({ startedAt }) => now - startedAt < YOUNG_MS && !picker.hidden);
  const notices = [
    view.store === 'down' &&
      `The fleet store is down, so this is one process alone, and overrides cannot be changed. ${view.storeError}`,
    view.unanswered.length &&
      `${counted(view.unanswered.length, 'process', 'processes')} did not answer in time, and the figures leave that out.`,
    young.length &&
      young.length < processes.length &&
      `Started in the last 5 minutes: ${listed(young.map(processName))}.`,
    ...kept.values(),
  ].filter(Boolean);
  noticeList([...notices.entries()], ({ root }, text) => setText(root, text));
  fields.root.hidden = notices.length === 0;
  fields.dismiss.hidden = kept.size === 0;
}

function noteChanges(view) {
  const { processes, processId, unanswered, store, now } = view;
  if (earlier && earlier.processId !== processId) {
    const { startedAt } = processes.find(({ id }) => id === processId);
    const hasRestarted = !known.has(processId) && startedAt > earlier.now;
    const lost = store === 'none' && earlier.overrides.length;
    if (hasRestarted)
      kept.set('restart', `The application restarted at ${clock(startedAt)}, and its figures began again.`);
    if (lost)
      kept.set('overrides', `${counted(lost, 'override')} ended with it. A fleetStore would keep them.`);
  }
  for (const [id, process] of known) {
    if (store === 'down' || unanswered.includes(id) || processes.some((each) => each.id === id)) continue;
    known.delete(id);
    const resizes = process.resized.map((each) => `${each.compartment} to ${count(each.maxConcurrentCalls)}`);
    const gone = `${processName(process)} was gone at ${clock(now)}`;
    if (resizes.length) kept.set(id, `${gone}, and its resize of ${listed(resizes)} is lost.`);
    else if (store === 'up') kept.set('gone', `${gone}.`);
  }
  for (const process of processes) {
    known.set(process.id, process);
    kept.delete(process.id);
  }
  earlier = view;
}

fields.dismiss.onclick = () => {
  kept.clear();
  showProcesses(earlier);
};
