// The summary and the table of compartments. Rows keep their order, so that nothing moves under the pointer.
import { openDialog } from './dialog.js';
import { age, count, find, joined, keyedList, rate, sum } from './view.js';
import { setAttribute, setFigure, setLongText, setMeter, setText } from './view.js';
import { cpuOf, eventLoopOf, isTroubled, limitNotes, reasonsOf, showTenants, stateOf } from './wording.js';

const CHART = { steps: 60, height: 20, lowestBar: 2 };
const TENANTS_IN_ROW = 3;
const TROUBLED_IN_SUMMARY = 8;

const filter = find('#filter');
const onlyTroubled = find('#only-troubled');
const rowList = keyedList(find('#compartments tbody'), 'compartment-row');
const troubledList = keyedList(find('#troubled'), 'troubled-item');
let latest;
let rows;

export function showCompartments(status) {
  latest = status;
  const compartments = new Map(Object.entries(status.compartments));
  const visible = visibleNames(compartments);
  rows = rowList(inTreeOrder(compartments), (fields, { compartment, depth }, name) => {
    // The row that has the focus stays, even once it has recovered.
    fields.root.hidden = !visible.has(name) && !fields.root.contains(document.activeElement);
    fields.root.style.setProperty('--depth', depth);
    fields.root.classList.toggle('child', depth > 0);
    if (!fields.root.hidden) showRow(fields, name, compartment, status.readOnly);
  });
  find('#no-rows').hidden = visible.size > 0;
  setText(find('#no-rows'), compartments.size ? 'No compartment matches.' : 'There are no compartments yet.');
  showSummary([...compartments]);
  find('#event-loop').hidden = status.eventLoop === undefined;
  setText(find('#event-loop'), eventLoopOf(status));
}

function inTreeOrder(compartments) {
  const children = new Map([undefined, ...compartments.keys()].map((name) => [name, []]));
  for (const [name, { parent }] of compartments) children.get(parent).push(name);
  const below = (parent, depth) =>
    children
      .get(parent)
      .flatMap((name) => [[name, { compartment: compartments.get(name), depth }], ...below(name, depth + 1)]);
  return below(undefined, 0);
}

// The compartments that match the filters, and their ancestors.
function visibleNames(compartments) {
  const text = filter.value.trim().toLowerCase();
  const visible = new Set();
  for (const [name, compartment] of compartments) {
    if (!name.toLowerCase().includes(text) || (onlyTroubled.checked && !isTroubled(compartment))) continue;
    for (let step = name; step !== undefined; step = compartments.get(step).parent) visible.add(step);
  }
  return visible;
}

function showRow(fields, name, compartment, readOnly) {
  const { active, advice, cpu, limit, parent, partitions, recent } = compartment;
  const { tone, label } = stateOf(compartment);
  setAttribute(fields.root, 'data-tone', tone);
  setText(fields.name, name);
  setText(fields.state, label);
  setText(fields.parent, parent === undefined ? '' : `, inside ${parent}`);
  setMeter(fields.meter, active, limit);
  setText(fields.slots, `${count(active)} / ${count(limit)}`);
  setLongText(fields.notes, limitNotes(compartment));
  fields.cpu.hidden = cpu === undefined;
  setLongText(fields.cpu, cpuOf(compartment));
  setFigure(fields.queued, compartment.queued);
  setFigure(fields.oldest, compartment.oldestCallMs, age);
  setFigure(fields.admitted, recent.admittedPerSecond, rate);
  setFigure(fields.rejected, recent.rejectedPerSecond, rate);
  setAttribute(fields.bars, 'd', barsOf(recent.rejected));
  setAttribute(fields.chart, 'aria-label', `${count(sum(recent.rejected))} refused in the last 5 minutes`);
  setLongText(fields.reasons, reasonsOf(compartment));
  fields.root.classList.toggle('has-tenants', partitions !== undefined);
  fields.tenantList ??= keyedList(fields.tenants, 'tenant-item');
  showTenants(fields.tenantList, partitions?.slice(0, TENANTS_IN_ROW) ?? []);
  setFigure(fields.advice, advice?.maxConcurrentCalls, advice?.cpuBound ? () => 'Use workers' : count);
  const action = readOnly ? 'Details' : 'Resize';
  setText(fields.open, action);
  setAttribute(fields.open, 'aria-label', `${action} ${name}`);
  fields.open.onclick = () => openDialog(name);
}

// Each chart has its own scale, and ends with the present at its right edge.
function barsOf(steps) {
  const most = Math.max(...steps);
  const bar = (calls, step) => {
    const height = Math.max(CHART.lowestBar, (calls / most) * CHART.height).toFixed(1);
    return `M ${CHART.steps - steps.length + step} ${CHART.height} v -${height} h 1 v ${height} z`;
  };
  return steps.map((calls, step) => (calls ? bar(calls, step) : '')).join('');
}

function showSummary(compartments) {
  const toneOf = ([, compartment]) => stateOf(compartment).tone;
  const troubled = ['bad', 'warn'].flatMap((tone) => compartments.filter((entry) => toneOf(entry) === tone));
  const total = (read) => sum(compartments.map(([, compartment]) => read(compartment)));
  const needs = troubled.length === 1 ? ' compartment needs attention' : ' compartments need attention';
  setAttribute(find('#summary'), 'data-tone', troubled.length ? toneOf(troubled[0]) : 'good');
  setText(find('#headline'), troubled.length ? troubled.length + needs : 'No compartment needs attention');
  setText(
    find('#totals'),
    joined([
      `${compartments.length} in all`,
      `${rate(total(({ recent }) => recent.admittedPerSecond))} admitted`,
      `${rate(total(({ recent, mode }) => (mode === 'observe' ? 0 : recent.rejectedPerSecond)))} refused`,
      `${count(total(({ queued }) => queued))} waiting`,
    ]),
  );
  troubledList(troubled.slice(0, TROUBLED_IN_SUMMARY), (fields, compartment, name) => {
    setAttribute(fields.root, 'data-tone', stateOf(compartment).tone);
    setLongText(fields.name, name);
    fields.jump.onclick = () => jumpTo(name);
  });
}

function jumpTo(name) {
  filter.value = '';
  showCompartments(latest);
  rows.get(name).root.scrollIntoView({ block: 'center' });
  rows.get(name).open.focus();
}

filter.oninput = onlyTroubled.onchange = () => showCompartments(latest);

document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target.matches('input:not([type=checkbox]), dialog *')) return;
  event.preventDefault();
  filter.select();
});
