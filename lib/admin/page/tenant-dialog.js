// Throttles or blocks one tenant for a while.
import { sendChange } from './change.js';
import { counted, quoted } from './format.js';
import { checkSlots } from './impact.js';
import { describeOverride, overrideFrom, overrideOf } from './overrides.js';
import { fieldsOf, find, setAttribute, setText } from './view.js';

const dialog = find('#tenant-dialog');
const fields = fieldsOf(dialog);
const { form } = fields;
const { limit, note } = form.elements;
let view;
let tenant;

// Sets up the buttons `throttle` and `block`, or hides them if there is no tenant.
export function offerActions({ throttle, block }, offered, latest) {
  view = latest;
  for (const [button, slots] of [
    [throttle, 1],
    [block, 0],
  ]) {
    button.hidden = offered === undefined || view.readOnly;
    if (button.hidden) continue;
    const label = `${button.textContent} ${offered.partition} in ${offered.compartment.name}`;
    setAttribute(button, 'aria-label', label);
    button.onclick = () => open(offered, slots);
  }
}

function open(chosen, slots) {
  tenant = chosen;
  form.reset();
  limit.value = slots;
  note.value = overrideOf(view, tenant.compartment.name, tenant.partition)?.note ?? '';
  fields.slots.hidden = slots === 0;
  setText(fields.error, '');
  show();
  dialog.showModal();
  if (slots > 0) limit.select();
}

function show() {
  const { partition, compartment } = tenant;
  const action = limit.valueAsNumber === 0 ? 'Block' : 'Throttle';
  setText(fields.title, `${action} tenant ${quoted(partition)} in ${compartment.name}`);
  setText(fields.submit, action);
  setText(fields.impact, checkSlots(limit) || impactOf(limit.valueAsNumber));
}

function impactOf(slots) {
  const { partition, compartment } = tenant;
  const { refusedPartitions = [], mode } = compartment;
  if (mode !== 'enforce') return `${compartment.name} enforces no limit, so every call will still run.`;
  const now = refusedPartitions.find((each) => each.partition === partition)?.maxConcurrentCalls;
  const where = view.store === 'none' ? 'this process' : 'each process';
  if (slots === 0) return `Its running calls finish, and no new one starts in ${where}. Other tenants go on.`;
  const before = now === undefined ? '' : `Its limit is now ${now}.`;
  return `It will run at most ${counted(slots, 'call')} at once in ${where}. ${before}`;
}

form.onsubmit = (event) => {
  event.preventDefault();
  const target = { compartment: tenant.compartment.name, partition: tenant.partition };
  void sendChange(
    'override',
    overrideFrom(form, view, target, limit.valueAsNumber),
    describeOverride,
    dialog,
  );
};
limit.oninput = show;
fields.close.onclick = () => dialog.close();
