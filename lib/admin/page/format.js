// Numbers and times as text.
const plain = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const withDay = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'short' });

export const count = (value) => (value < 100000 ? plain : short).format(value);
export const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const rate = (value) => `${count(value < 10 ? value : Math.round(value))}/s`;
export const percent = (part) => (part > 0 && part < 0.005 ? '<1%' : `${Math.round(part * 100)}%`);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const joined = (parts) => parts.filter(Boolean).join(' · ');
export const clock = (time) => (Math.abs(time - Date.now()) < 43200000 ? timeOfDay : withDay).format(time);
export const quota = ({ tokens, per }) => `${count(tokens)} per ${age(per)}`;
export const processName = ({ hostname, pid }) => `${hostname} (pid ${pid})`;

// A tenant's key or a name, set apart so that right-to-left text in it cannot reorder the sentence around it.
export const quoted = (text) => `“\u2068${text}\u2069”`;

export function listed(names, most = 3) {
  const rest = names.length > most ? [`${names.length - most} more`] : [];
  return new Intl.ListFormat('en').format([...names.slice(0, most), ...rest]);
}

export function age(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 10000) return `${count(ms / 1000)} s`;
  if (ms < 120000) return `${Math.round(ms / 1000)} s`;
  return ms < 5400000 ? `${Math.round(ms / 60000)} min` : `${count(ms / 3600000)} h`;
}
