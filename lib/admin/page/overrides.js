// The overrides in force, each with a way to undo it.
import { sendChange } from './change.js';
import { age, clock, counted, quoted } from './format.js';
import { find, keyedList, setAttribute, setText } from './view.js';

const rowList = keyedList(find('#overrides ul'), 'override-item');

const isFor = (compartment, partition) => (each) =>
  each.compartment === compartment && each.partition === partition;

export const overrideOf = ({ overrides }, compartment, partition) =>
  overrides.find(isFor(compartment, partition));

export const targetOf = ({ compartment, partition }) =>
  partition === undefined ? compartment : `tenant ${quoted(partition)} in ${compartment}`;

export function effectOf({ partition, options }) {
  const parts = Object.entries(options).map(([key, value]) => {
    if (key !== 'maxConcurrentCalls' || value === null) return `${key}: ${JSON.stringify(value)}`;
    if (Number(value) > 0) return `limited to ${counted(Number(value), 'slot')}`;
    return partition === undefined ? 'stopped' : 'blocked';
  });
  return parts.join(', ') || 'no change';
}

// The body of POST /override. It keeps the other options of the override that it replaces.
export function overrideFrom(form, view, target, maxConcurrentCalls) {
  const { ttl, note } = form.elements;
  const options = { ...overrideOf(view, target.compartment, target.partition)?.options, maxConcurrentCalls };
  return { ...target, options, ttl: ttl.value || undefined, note: note.value.trim() || undefined };
}

export function describeOverride(override) {
  const until = override.expiresAt ? `until ${clock(override.expiresAt)}` : 'until it is undone';
  return `Done: ${targetOf(override)} is ${effectOf(override)} ${until}.`;
}

export function showOverrides({ overrides, processes, readOnly, now }) {
  find('#overrides').hidden = overrides.length === 0;
  const entries = overrides.map((each) => [JSON.stringify([each.compartment, each.partition]), each]);
  rowList(entries, (fields, override) => {
    const { compartment, partition, note = '', createdAt, expiresAt } = override;
    const end = expiresAt
      ? `ends at ${clock(expiresAt)}, in ${age(expiresAt - now)}`
      : 'lasts until it is undone';
    const skips = processes.flatMap(({ skipped }) => skipped.filter(isFor(compartment, partition)));
    setText(fields.what, `${targetOf(override)}: ${effectOf(override)}`.replace(/^tenant /, 'Tenant '));
    setText(fields.note, note);
    setText(fields.when, `Set at ${clock(createdAt)} · ${end}`);
    setText(
      fields.skipped,
      skips.length
        ? `Not in force in ${counted(skips.length, 'process', 'processes')}: ${skips[0].reason}`
        : '',
    );
    fields.undo.hidden = readOnly;
    setAttribute(fields.undo, 'aria-label', `Undo the override of ${targetOf(override)}`);
    fields.undo.onclick = () =>
      sendChange('clear', { compartment, partition }, () => `Ended the override of ${targetOf(override)}.`);
  });
}
