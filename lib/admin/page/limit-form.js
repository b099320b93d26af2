// Changes a compartment's limit: by an override in every process, or by a resize of the one that serves the page.
// A refresh never touches what was typed.
import { sendChange } from './change.js';
import { count, processName } from './format.js';
import { checkSlots, impactOf } from './impact.js';
import { describeOverride, overrideFrom, overrideOf } from './overrides.js';
import { reservedIn } from './tree.js';
import { fieldsOf, find, setText } from './view.js';

const dialog = find('#compartment-dialog');
const fields = fieldsOf(dialog);
const { form } = fields;
const { limit, ttl, note, confirmed } = form.elements;
let compartment;
let view;

const isResize = () => ttl.value === 'restart';

export function startForm(chosen, latest) {
  const override = overrideOf(latest, chosen.name);
  form.reset();
  limit.value = chosen.maxConcurrentCalls;
  note.value = override?.note ?? '';
  if (latest.store === 'down' || (latest.store === 'none' && !override)) ttl.value = 'restart';
  setText(fields.error, '');
  refreshForm(chosen, latest);
  // On a phone the keyboard would cover the figures.
  if (!view.readOnly && matchMedia('(pointer: fine)').matches) limit.select();
}

export function refreshForm(chosen, latest) {
  [compartment, view] = [chosen, latest];
  const { advice, configuredCalls, maxConcurrentCalls } = compartment;
  fields.controls.hidden = fields.submit.hidden = view.readOnly;
  fields.readOnly.hidden = !view.readOnly;
  offer(fields.useAdvice, 'Use the advice', advice?.cpuBound ? undefined : advice?.maxConcurrentCalls);
  offer(
    fields.useConfigured,
    'As configured',
    configuredCalls === maxConcurrentCalls ? undefined : configuredCalls,
  );
  const problem = checkSlots(limit);
  const { warnings, remarks } = problem
    ? { warnings: [], remarks: [] }
    : impactOf(compartment, limit.valueAsNumber);
  setText(fields.warning, problem || warnings.join(' '));
  setText(fields.impact, [...remarks, scopeOf(limit.valueAsNumber)].join(' '));
  confirmed.required = warnings.length > 0;
  fields.confirmation.hidden = !confirmed.required;
  fields.noteLabel.hidden = isResize();
}

function scopeOf(slots) {
  const { processes, processId, store } = view;
  if (isResize()) {
    const isHidden = overrideOf(view, compartment.name)?.options.maxConcurrentCalls !== undefined;
    const own = processName(processes.find(({ id }) => id === processId));
    return `Applies to ${own} only, until it restarts.${isHidden ? ' An override hides it until that ends.' : ''}`;
  }
  if (slots > 0 && slots < reservedIn(compartment))
    return 'An override cannot go below what is reserved, except to 0. Choose "This process, until it restarts".';
  return store === 'none'
    ? 'Applies to this process. A restart ends it.'
    : 'Applies to each process of the fleet.';
}

function offer(button, label, slots) {
  button.hidden = slots === undefined;
  if (button.hidden) return;
  setText(button, `${label}: ${count(slots)}`);
  button.onclick = () => {
    limit.value = slots;
    limit.focus();
    limit.oninput();
  };
}

function describeResize({ compartment: name, previous, maxConcurrentCalls, message }) {
  return message ?? `Resized ${name} from ${count(previous)} to ${count(maxConcurrentCalls)}.`;
}

form.onsubmit = (event) => {
  event.preventDefault();
  const target = { compartment: compartment.name };
  const slots = limit.valueAsNumber;
  if (isResize()) void sendChange('resize', { ...target, maxConcurrentCalls: slots }, describeResize, dialog);
  else void sendChange('override', overrideFrom(form, view, target, slots), describeOverride, dialog);
};

limit.oninput = ttl.onchange = () => {
  confirmed.checked = false;
  refreshForm(compartment, view);
};
