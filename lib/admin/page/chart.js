// Refusals over the last five minutes. Each chart has its own scale, and ends with the present at its right edge.
import { clock, count, rate, sum } from './format.js';
import { setAttribute, setText } from './view.js';

const STEPS = 60;
const STEP_MS = 5000;
const HEIGHT = 20;
const LOWEST_BAR = 1;

export function showBars({ chart, bars }, steps) {
  const most = Math.max(...steps);
  const bar = (calls, step) => {
    const height = Math.max(LOWEST_BAR, (calls / most) * HEIGHT).toFixed(1);
    return `M ${STEPS - steps.length + step} ${HEIGHT} v -${height} h 0.85 v ${height} z`;
  };
  setAttribute(bars, 'd', steps.map((calls, step) => (calls ? bar(calls, step) : '')).join(''));
  setAttribute(chart, 'aria-label', `${count(sum(steps))} refused in the last 5 minutes`);
}

// The refusals of these compartments together, over a time axis.
export function showChart(fields, compartments, now) {
  const steps = Array.from({ length: STEPS }, (_, step) =>
    sum(compartments.map(({ recent }) => recent.rejected.at(step - STEPS) ?? 0)),
  );
  showBars(fields, steps);
  const peak = Math.max(...steps) / (STEP_MS / 1000);
  setText(fields.caption, peak ? `Refused calls, up to ${rate(peak)}` : 'No calls refused');
  [...fields.axis.children].forEach((tick, index, { length }) =>
    setText(tick, clock(now - STEPS * STEP_MS * (1 - index / (length - 1)))),
  );
}
