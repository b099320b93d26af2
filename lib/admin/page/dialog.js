// One compartment in full, and the form that resizes it. A refresh never touches what was typed.
import { resize } from './api.js';
import { age, count, fieldsOf, find, joined, keyedList, rate, setText } from './view.js';
import { cpuOf, limitNotes, reasonsOf, showTenants, stateOf } from './wording.js';

const NOTICE_MS = 10000;

const dialog = find('dialog');
const fields = fieldsOf(dialog);
const form = find('dialog form');
const { limit } = form.elements;
const tenantList = keyedList(fields.tenants, 'tenant-item');
let latest;
let name;
let noticeTimer;

export function openDialog(compartment) {
  name = compartment;
  limit.value = latest.compartments[name].maxConcurrentCalls;
  setText(fields.error, '');
  show();
  dialog.showModal();
  if (!latest.readOnly) limit.select();
}

export function refreshDialog(status) {
  latest = status;
  if (!dialog.open) return;
  if (Object.hasOwn(status.compartments, name)) show();
  else dialog.close();
}

function show() {
  const compartment = latest.compartments[name];
  const { active, queued, maxQueuedCalls, totals, advice, partitions, configuredCalls } = compartment;
  setText(fields.name, name);
  setText(
    fields.now,
    joined([
      stateOf(compartment).label,
      `${count(active)} of ${count(compartment.limit)} slots in use`,
      queued && `${count(queued)} of at most ${count(maxQueuedCalls)} waiting`,
      limitNotes(compartment),
    ]),
  );
  setText(fields.reasons, reasonsOf(compartment) || 'None');
  setText(
    fields.totals,
    joined([
      `${count(totals.admitted)} admitted`,
      `${count(totals.rejected)} refused`,
      `${count(totals.cancelled)} cancelled`,
    ]),
  );
  fields.cpuTitle.hidden = fields.cpu.hidden = latest.eventLoop === undefined;
  setText(fields.cpu, cpuOf(compartment) || 'Not measured until the event loop is under pressure');
  setText(fields.advice, adviceOf(compartment));
  fields.tenantsTitle.hidden = fields.tenantsEntry.hidden = partitions === undefined;
  showTenants(tenantList, partitions ?? []);

  fields.controls.hidden = fields.submit.hidden = latest.readOnly;
  fields.readOnly.hidden = !latest.readOnly;
  offer(fields.useAdvice, 'Use the advice', advice?.cpuBound ? undefined : advice?.maxConcurrentCalls);
  offer(
    fields.useConfigured,
    'As configured',
    configuredCalls === compartment.maxConcurrentCalls ? undefined : configuredCalls,
  );
  setText(fields.hint, hintFor(limit.valueAsNumber, compartment));
}

function adviceOf({ advice }) {
  if (advice === undefined) return 'None until it has seen 100 calls and 10 s of traffic';
  if (advice.cpuBound)
    return 'Its calls are bound by CPU, so more slots will not help. Move the work to worker threads';
  const { maxConcurrentCalls, callsPerSecond, holdMs } = advice;
  return `${count(maxConcurrentCalls)} slots, for a normal peak of ${rate(callsPerSecond)} held ${age(holdMs)} each`;
}

function offer(button, label, slots) {
  button.hidden = slots === undefined;
  if (button.hidden) return;
  setText(button, `${label}: ${count(slots)}`);
  button.onclick = () => {
    limit.value = slots;
    limit.focus();
    show();
  };
}

function hintFor(slots, { mode, parent, active }) {
  const scope = 'Applies to this process only, until it restarts.';
  if (mode !== 'enforce') return `This compartment enforces no limit, so every call still runs. ${scope}`;
  if (slots === 0) return `0 pauses it: running calls finish, and no new one starts. ${scope}`;
  const parentSlots = parent === undefined ? Infinity : latest.compartments[parent].maxConcurrentCalls;
  if (slots > parentSlots) return `Its parent ${parent} allows only ${count(parentSlots)}. ${scope}`;
  return slots < active ? `Running calls finish first. ${scope}` : scope;
}

function announce(text) {
  setText(find('#notice'), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText(find('#notice'), ''), NOTICE_MS);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  setText(fields.error, '');
  try {
    const done = await resize(name, limit.valueAsNumber);
    dialog.close();
    announce(
      `Resized ${done.compartment} from ${count(done.previous)} to ${count(done.maxConcurrentCalls)}.`,
    );
  } catch (error) {
    const unanswered = 'No answer. The resize may still take effect: check the limit before you try again.';
    const message = error.statusCode ? error.message : unanswered;
    if (!dialog.open) return announce(message);
    setText(fields.error, message);
    show();
  }
};

limit.oninput = show;
fields.close.onclick = () => dialog.close();
