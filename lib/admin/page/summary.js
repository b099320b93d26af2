// The panel at the top: the diagnosis, and the way to act on it.
import { showChart } from './chart.js';
import { openCompartment } from './compartment-dialog.js';
import { isTroubled, stateOf } from './conditions.js';
import { diagnose } from './diagnosis.js';
import { age, count, counted, joined, percent, rate, sum } from './format.js';
import { overrideOf } from './overrides.js';
import { offerActions } from './tenant-dialog.js';
import { fieldsOf, find, keyedList, setAttribute, setText } from './view.js';

const MOST_OTHERS = 6;

const fields = fieldsOf(find('#summary'));
const otherList = keyedList(fields.others, 'troubled-item');

export function showSummary(view) {
  const { tone, headline, facts, compartment, tenant } = diagnose(view);
  const all = [...view.compartments.values()];
  const enforcing = all.filter(({ mode }) => mode !== 'observe');
  setAttribute(fields.root, 'data-tone', tone);
  setText(fields.headline, headline);
  const isOverridden = tenant && overrideOf(view, compartment.name, tenant.partition);
  setText(fields.facts, joined([...facts, isOverridden && 'an override is in force for it']));
  offerActions(fields, tenant, view);
  fields.open.hidden = compartment === undefined;
  setText(fields.open, `Open ${compartment?.name}`);
  fields.open.onclick = () => openCompartment(compartment.name);

  const others = all.filter((each) => each !== compartment && isTroubled(stateOf(each)));
  setText(fields.also, others.length ? `${count(others.length)} more in trouble:` : '');
  otherList(
    others.slice(0, MOST_OTHERS).map((each) => [each.name, each]),
    (item, other, name) => {
      setAttribute(item.root, 'data-tone', stateOf(other).tone);
      setText(item.name, name);
      item.open.onclick = () => openCompartment(name);
    },
  );
  showChart(fields, enforcing, view.now);
  setText(
    fields.totals,
    joined([
      counted(all.length, 'compartment'),
      `${rate(sum(all.map(({ recent }) => recent.admittedPerSecond)))} admitted`,
      `${rate(sum(enforcing.map(({ recent }) => recent.rejectedPerSecond)))} refused`,
      `${count(sum(all.map(({ queued }) => queued)))} waiting`,
    ]),
  );
  setText(fields.eventLoop, eventLoopOf(view));
}

function eventLoopOf({ processes, picked }) {
  const loops = processes.flatMap(({ id, eventLoop }) => ((picked ?? id) === id && eventLoop) || []);
  const [busiest] = loops.sort((a, b) => b.utilization - a.utilization);
  if (busiest === undefined) return '';
  const which = loops.length > 1 ? 'Busiest event loop' : 'Event loop';
  return `${which} ${percent(busiest.utilization)} busy · ${age(busiest.delayMs)} late`;
}
