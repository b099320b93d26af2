// The choice of a process.
import { clock, joined, processName, rate } from './format.js';
import { find, keyedList, setText } from './view.js';

export const picker = find('#picker');
const optionList = keyedList(picker, 'option-item');

export function showProcesses(view) {
  const { processes, processId, picked = '', readOnly } = view;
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
}
