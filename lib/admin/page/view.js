// Changes the page in place, so that focus, selection and scroll outlast a refresh. Data only ever becomes text.
export const find = (selector) => document.querySelector(selector);

export function fieldsOf(root) {
  const fields = [...root.querySelectorAll('[data-field]')].map((node) => [node.dataset.field, node]);
  return { root, ...Object.fromEntries(fields) };
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setAttribute(node, name, value) {
  if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

// For text that may be cut short: the whole of it shows under the pointer.
export function setLongText(node, text) {
  setText(node, text);
  setAttribute(node, 'title', text);
}

export function setFigure(node, value, format = count) {
  setText(node, value ? format(value) : '–');
  node.classList.toggle('nothing', !value);
}

export function setMeter(node, used, room) {
  node.style.setProperty('--fill', used >= room ? 1 : used / room);
}

// Keeps one copy of a template in the container for each key, in the order given.
export function keyedList(container, templateId) {
  const template = document.getElementById(templateId).content.firstElementChild;
  let shown = new Map();
  return (entries, update) => {
    const wanted = new Map(
      entries.map(([key]) => [key, shown.get(key) ?? fieldsOf(template.cloneNode(true))]),
    );
    for (const [key, { root }] of shown) if (!wanted.has(key)) root.remove();
    let next = container.firstElementChild;
    for (const [key, value] of entries) {
      const fields = wanted.get(key);
      update(fields, value, key);
      if (fields.root === next) next = next.nextElementSibling;
      else container.insertBefore(fields.root, next);
    }
    return (shown = wanted);
  };
}

const plain = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value) => (value < 100000 ? plain : short).format(value);
export const rate = (value) => `${count(value < 10 ? value : Math.round(value))}/s`;
export const percent = (part) => (part > 0 && part < 0.005 ? '<1%' : `${Math.round(part * 100)}%`);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const joined = (parts) => parts.filter(Boolean).join(' · ');

export function age(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 120000) return `${Math.floor(ms / 1000)} s`;
  return ms < 7200000 ? `${Math.floor(ms / 60000)} min` : `${Math.floor(ms / 3600000)} h`;
}
