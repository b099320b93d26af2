// Starts and ends a compartment's pause.
import { sendChange } from './change.js';
import { age } from './format.js';
import { fieldsOf, find, setText } from './view.js';

const SCOPES = {
  up: 'Applies to each process of the fleet.',
  down: 'Applies to this process, and to the others once the fleet store is back.',
  none: 'Applies to this process.',
};

const dialog = find('#compartment-dialog');
const { pauseForm, pauseScope, resume } = fieldsOf(dialog);
let name;

export function refreshPauseForm(compartment, { readOnly, store }) {
  name = compartment.name;
  pauseForm.hidden = readOnly;
  resume.hidden = !compartment.pausedForMs;
  const effect =
    compartment.mode !== 'enforce'
      ? 'It enforces no limit, so calls still start.'
      : 'No new call starts, here or in a child.';
  setText(pauseScope, `${effect} ${SCOPES[store]}`);
}

function describePause({ compartment, pausedForMs }) {
  return pausedForMs ? `${compartment} is paused for ${age(pausedForMs)}.` : `${compartment} is not paused.`;
}

function describeResume({ compartment, pausedForMs }) {
  return pausedForMs
    ? `A parent keeps ${compartment} paused for ${age(pausedForMs)}.`
    : `Ended the pause of ${compartment}.`;
}

pauseForm.onsubmit = (event) => {
  event.preventDefault();
  const duration = pauseForm.elements.duration.value;
  void sendChange('pause', { compartment: name, duration }, describePause, dialog);
};

resume.onclick = () => sendChange('resume', { compartment: name }, describeResume, dialog);
