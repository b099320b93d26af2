// The agents and tools of the context bulkhead.
import { count, find, keyedList, setAttribute, setFigure, setMeter, setText } from './view.js';

const agentList = keyedList(find('#agents tbody'), 'context-row');
const toolList = keyedList(find('#tools tbody'), 'context-row');

export function showContext({ agents = {}, tools = {}, strainedAgents = [] } = {}) {
  find('#agents').hidden = Object.keys(agents).length === 0;
  agentList(Object.entries(agents), (fields, agent, name) => {
    const isStrained = strainedAgents.includes(name);
    setAttribute(fields.root, 'data-tone', isStrained ? 'warn' : 'good');
    setText(fields.state, isStrained ? 'Keeps hitting its budget' : '');
    showRow(fields, name, [agent.peakTokens, agent.budgetTokens], {
      Started: agent.started,
      Overflows: agent.overflows,
    });
  });

  find('#tools').hidden = Object.keys(tools).length === 0;
  toolList(Object.entries(tools), (fields, tool, name) =>
    showRow(fields, name, [tool.tokens, tool.rawTokens], { Calls: tool.calls, Truncated: tool.truncations }),
  );
}

function showRow(fields, name, [tokens, outOf], figures) {
  setText(fields.name, name);
  setMeter(fields.meter, tokens, outOf);
  setText(fields.tokens, `${count(tokens)} / ${count(outOf)}`);
  Object.entries(figures).forEach(([label, value], column) => {
    const cell = column === 0 ? fields.first : fields.second;
    setAttribute(cell, 'data-label', label);
    setFigure(cell, value);
  });
}
