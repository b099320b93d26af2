// The table of compartments. Rows keep their order, so that nothing moves under the pointer.
import { showBars } from './chart.js';
import { openCompartment } from './compartment-dialog.js';
import { cpuOf, isTroubled, limitNotes, stateOf } from './conditions.js';
import { age, count, joined, rate } from './format.js';
import { reasonsOf } from './reasons.js';
import { lineageOf } from './tree.js';
import { tenantsOf } from './usage.js';
import { find, keyedList, setAttribute, setFigure, setMeter, setText } from './view.js';

const rowList = keyedList(find('#compartments tbody'), 'compartment-row');

export function showCompartments({ compartments, readOnly }, matches) {
  const isWanted = (compartment) =>
    (!find('#only-troubled').checked || isTroubled(stateOf(compartment))) &&
    (matches(compartment.name) || tenantsOf(compartment).some(({ partition }) => matches(partition)));
  const visible = new Set([...compartments.values()].filter(isWanted).flatMap(lineageOf));
  rowList([...compartments], (fields, compartment) => {
    // The row that has the focus stays, even once it has recovered.
    fields.root.hidden = !visible.has(compartment) && !fields.root.contains(document.activeElement);
    if (!fields.root.hidden) showRow(fields, compartment, readOnly);
  });
  find('#no-rows').hidden = visible.size > 0;
  setText(find('#no-rows'), compartments.size ? 'No compartment matches.' : 'There are no compartments yet.');
}

function showRow(fields, compartment, readOnly) {
  const { name, active, cluster, parent, ancestors, recent } = compartment;
  const limit = Math.min(compartment.limit, cluster?.limit ?? Infinity);
  const { tone, label } = stateOf(compartment);
  const reasons = reasonsOf(compartment);
  setAttribute(fields.root, 'data-tone', tone);
  fields.root.style.setProperty('--depth', ancestors.length);
  fields.root.classList.toggle('child', ancestors.length > 0);
  fields.root.classList.toggle('has-refused', reasons.length > 0);
  setText(fields.name, name);
  setText(fields.state, label);
  setText(fields.parent, parent === undefined ? '' : `, inside ${parent}`);
  setMeter(fields.meter, active, limit);
  setText(fields.slots, `${count(active)} / ${count(limit)}`);
  setText(fields.notes, joined([cpuOf(compartment), limitNotes(compartment)]));
  setFigure(fields.queued, compartment.queued);
  setFigure(fields.oldest, compartment.oldestCallMs, age);
  setFigure(fields.admitted, recent.admittedPerSecond, rate);
  setFigure(fields.rejected, recent.rejectedPerSecond, rate);
  showBars(fields, recent.rejected);
  const ifEnforced = compartment.mode === 'observe' && reasons.length ? 'If enforced: ' : '';
  setText(fields.reasons, ifEnforced + reasons.join('\n'));
  const action = readOnly ? 'Details' : 'Resize';
  setText(fields.open, action);
  setAttribute(fields.open, 'aria-label', `${action} ${name}`);
  fields.open.onclick = () => openCompartment(name);
}
