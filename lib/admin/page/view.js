// Changes the page in place, so that focus, selection and scroll outlast a refresh. Data only ever becomes text.
import { count } from './format.js';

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

export function setFigure(node, value, format = count) {
  setText(node, value ? format(value) : '–');
  node.classList.toggle('nothing', !value);
}

export function setMeter(node, used, room) {
  node.style.setProperty('--fill', used && Math.min(1, used / room));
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
    const focused = document.activeElement;
    let next = container.firstElementChild;
    for (const [key, value] of entries) {
      const fields = wanted.get(key);
      update(fields, value, key);
      if (fields.root === next) next = next.nextElementSibling;
      else container.insertBefore(fields.root, next);
    }
    // Moving an element takes its focus away.
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    return (shown = wanted);
  };
}
