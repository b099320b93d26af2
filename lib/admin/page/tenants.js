// The heaviest tenants of every compartment.
import { age, count, joined, percent } from './format.js';
import { effectOf, overrideOf } from './overrides.js';
import { offerActions } from './tenant-dialog.js';
import { tenantsOf } from './usage.js';
import { fieldsOf, find, keyedList, setFigure, setMeter, setText } from './view.js';

const FIRST_SHOWN = 5;
const MOST_SHOWN = 50;

const section = fieldsOf(find('#tenants'));
const rowList = keyedList(section.rows, 'tenant-row');

export function showTenants(view, matches) {
  const measure = find('[name=measure]:checked').value;
  const tenants = [...view.compartments.values()]
    .flatMap(ownTenantsOf)
    .filter(({ partition, compartment }) => matches(partition) || matches(compartment.name))
    .sort((a, b) => b[measure] - a[measure] || a.partition.localeCompare(b.partition));
  const shown = tenants.slice(0, section.all.checked ? MOST_SHOWN : FIRST_SHOWN);
  const most = (key) => Math.max(...shown.map((tenant) => tenant[key]));
  section.root.hidden = tenants.length === 0;
  section.more.hidden = tenants.length <= FIRST_SHOWN;
  rowList(
    shown.map((tenant) => [JSON.stringify([tenant.compartment.name, tenant.partition]), tenant]),
    (fields, tenant) => {
      const { partition, compartment, calls, slotMs, rejected, shares } = tenant;
      const override = overrideOf(view, compartment.name, partition);
      setText(fields.key, partition);
      setText(fields.where, `in ${compartment.name}`);
      setText(fields.override, override ? effectOf(override) : '');
      setMeter(fields.callsMeter, calls, most('calls'));
      setText(fields.calls, joined([count(calls), percent(shares.calls)]));
      setMeter(fields.timeMeter, slotMs, most('slotMs'));
      setText(fields.time, age(slotMs));
      setFigure(fields.rejected, rejected);
      offerActions(fields, tenant, view);
    },
  );
}

// A parent's figures include its children's. Where one child has them all, that row says it.
function ownTenantsOf(compartment) {
  const ofChildren = compartment.children.flatMap(({ topPartitions = [] }) => topPartitions);
  return tenantsOf(compartment).filter(
    ({ partition, calls }) => !ofChildren.some((each) => each.partition === partition && each.calls >= calls),
  );
}
