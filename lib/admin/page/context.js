// The agents and tools of the context bulkhead, in the process that serves the page.
import { count } from './format.js';
import { find, keyedList, setAttribute, setFigure, setMeter, setText } from './view.js';

const lists = {
  agents: keyedList(find('#agents tbody'), 'context-row'),
  tools: keyedList(find('#tools tbody'), 'context-row'),
};

export function showContext({ agents = {}, tools = {}, strainedAgents = [] } = {}) {
  showTable('agents', agents, (agent, name) => ({
    tokens: agent.peakTokens,
    outOf: agent.budgetTokens,
    length: agent.peakTokens,
    figures: { Started: agent.started, Overflows: agent.overflows },
    warning: strainedAgents.includes(name) ? 'Keeps hitting its budget' : '',
  }));
  showTable('tools', tools, (tool) => ({
    tokens: tool.tokens,
    outOf: tool.rawTokens,
    length: tool.rawTokens,
    figures: { Calls: tool.calls, Truncated: tool.truncations },
  }));
}

// The largest comes first, and all bars of a table share one scale.
function showTable(id, entries, read) {
  const rows = Object.entries(entries)
    .map(([name, entry]) => [name, read(entry, name)])
    .sort(([, a], [, b]) => b.length - a.length);
  const scale = Math.max(...rows.flatMap(([, row]) => [row.length, row.outOf]));
  find(`#${id}`).hidden = rows.length === 0;
  lists[id](rows, (fields, { tokens, outOf, length, figures, warning = '' }, name) => {
    setAttribute(fields.root, 'data-tone', warning ? 'warn' : 'good');
    setText(fields.name, name);
    setText(fields.state, warning);
    setMeter(fields.meter, length, scale);
    setText(fields.tokens, `${count(tokens)} / ${count(outOf)}`);
    Object.entries(figures).forEach(([label, value], column) => {
      const cell = column === 0 ? fields.first : fields.second;
      setAttribute(cell, 'data-label', label);
      setFigure(cell, value);
    });
  });
}
