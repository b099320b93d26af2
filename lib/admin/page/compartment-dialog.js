// One compartment in full. Its forms are in limit-form.js and pause-form.js.
import { showChart } from './chart.js';
import { cpuOf, limitNotes, stateOf } from './conditions.js';
import { age, clock, count, counted, joined, quoted, rate } from './format.js';
import { refreshForm, startForm } from './limit-form.js';
import { refreshPauseForm } from './pause-form.js';
import { reasonsOf } from './reasons.js';
import { fieldsOf, find, setAttribute, setText } from './view.js';

const dialog = find('#compartment-dialog');
const fields = fieldsOf(dialog);
let view;
let name;

export function openCompartment(chosen) {
  name = chosen;
  fields.pauseForm.reset();
  show(view.compartments.get(name));
  dialog.showModal();
  startForm(view.compartments.get(name), view);
}

export function refreshCompartment(latest) {
  view = latest;
  if (!dialog.open) return;
  if (!view.compartments.has(name)) return dialog.close();
  show(view.compartments.get(name));
  refreshForm(view.compartments.get(name), view);
}

function show(compartment) {
  const { active, limit, queued, totals, trouble, partitions = [] } = compartment;
  const { tone, label } = stateOf(compartment);
  setAttribute(dialog, 'data-tone', tone);
  setText(fields.name, name);
  setText(fields.state, label);
  showChart(fields, [compartment], view.now);
  refreshPauseForm(compartment, view);
  const entries = {
    now: joined([
      `${count(active)} of ${counted(limit, 'slot')} in use`,
      queued && `${count(queued)} waiting`,
      limitNotes(compartment),
    ]),
    trouble: trouble ? `From ${clock(trouble.since)} to ${clock(trouble.until)}` : '',
    reasons: reasonsOf(compartment).join('\n'),
    // Each process lists its own, so they cannot be added up.
    busiest: compartment.processes === 1 ? partitions.map(loadOf).join('\n') : '',
    totals: `${count(totals.admitted)} admitted · ${count(totals.rejected)} refused · ${count(totals.cancelled)} cancelled`,
    cpu: cpuOf(compartment),
    advice: adviceOf(compartment),
  };
  for (const [key, text] of Object.entries(entries)) {
    setText(fields[key], text);
    fields[key].parentElement.hidden = text === '';
  }
}

function loadOf({ partition, active, queued }) {
  const who = partition === null ? 'No tenant' : quoted(partition);
  return `${who}: ${joined([`${count(active)} running`, queued && `${count(queued)} waiting`])}`;
}

function adviceOf({ advice, processes }) {
  if (advice === undefined) return 'None until it has seen 100 calls and 10 s of traffic without overload';
  if (advice.cpuBound)
    return 'Its calls are bound by CPU, so more slots will not help. Move the work to worker threads';
  const { maxConcurrentCalls, callsPerSecond, holdMs, limitedBy } = advice;
  const slots = counted(maxConcurrentCalls, 'slot') + (processes > 1 ? ' a process' : '');
  const peak = `a normal peak of ${rate(callsPerSecond)} held ${age(holdMs)} each`;
  if (limitedBy === undefined) return `${slots}, for ${peak}`;
  return `${slots}, which is all that ${limitedBy.parent ?? 'its connection pool'} gives it, though ${peak} needs more`;
}

fields.close.onclick = () => dialog.close();
