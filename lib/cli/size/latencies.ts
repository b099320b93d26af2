import { describeValue } from '../../core/util/describe-value.js';

const UNIT_MS = { min: 60_000, s: 1000, ms: 1, us: 1e-3, ns: 1e-6 };
type Unit = keyof typeof UNIT_MS;
type DecimalMark = 'point' | 'comma';
export type LatencyChoices = { latencyUnit?: Unit | undefined; decimal?: DecimalMark | undefined };

const UNIT_WORDS = new Map<string, Unit>(
  Object.entries({
    min: 'min mins minute minutes',
    s: 's sec secs second seconds',
    ms: 'ms msec msecs millis millisecond milliseconds',
    us: 'us µs μs usec usecs micros microsecond microseconds',
    ns: 'ns nsec nsecs nano nanos nanosecond nanoseconds',
  }).flatMap(([unit, spellings]) => spellings.split(' ').map((word) => [word, unit as Unit])),
);
export const UNIT_PATTERN = [...UNIT_WORDS.keys()].join('|');
/** The column of a text log for a number with three decimals, and neither a name nor a unit. */
export const UNNAMED_SECONDS = 'number_with_decimals';
const PLAIN = /^\d+(\.\d+)?$/;
const AMOUNT_AND_UNIT = /^\+?([\d.,][\d.,'’\s]{0,30}?(?:e[-+]?\d+)?)\s*([a-zµμ]*)$/;
/** 1,234 and 1.234 are each a thousand times more in one country than in another. */
const AMBIGUOUS = /^[1-9]\d{0,2}[.,]\d{3}$/;
const WELL_FORMED: Record<DecimalMark, RegExp> = {
  point: /^(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e.+)?$/,
  comma: /^(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e.+)?$/,
};

/** The unit in which each known logger writes a column. `beside` is another column that identifies the logger. */
const CONVENTIONS: { name: RegExp; beside?: RegExp; unit: Unit; writer: string }[] = [
  { name: /(^|[.@$])(request|upstream_response)_time$/i, unit: 's', writer: 'nginx' },
  { name: new RegExp(`(^|\\.)(named\\.rt|${UNNAMED_SECONDS})$`), unit: 's', writer: 'nginx' },
  { name: /(target|backend)_processing_time$/i, unit: 's', writer: 'an AWS load balancer' },
  { name: /(^|\.)responseLatency$/, unit: 'ms', writer: 'API Gateway' },
  {
    name: /(^|[.@])responseTime$/,
    beside: /(^|[.@])(req\.url|res\.statusCode)$/,
    unit: 'ms',
    writer: 'a Node logger',
  },
  { name: /^@duration$|^(attributes\.)+duration$/, beside: /(^@|\.)http\./, unit: 'ns', writer: 'Datadog' },
  { name: /(^|\.)event\.duration$/, unit: 'ns', writer: 'Elastic' },
  {
    name: /(^|\.)duration$/,
    beside: /(^|\.)(response_flags|upstream_cluster|upstream_host)$/,
    unit: 'ms',
    writer: 'Envoy',
  },
  { name: /(^|\.)Duration$/, beside: /(^|\.)DownstreamStatus$/, unit: 'ns', writer: 'Traefik' },
  { name: /(^|\.)duration$/, beside: /(^|\.)request\.remote_ip$/, unit: 's', writer: 'Caddy' },
];

/** A column's name in lower case with no punctuation, and its unit: `Latency (ms)` is `latency` in `ms`. */
export function splitUnit(name: string): { stem: string; unit: Unit | undefined } {
  const words =
    name
      .replaceAll(/(?<=[a-z])(?=[A-Z])/g, ' ')
      .toLowerCase()
      .match(/[\p{L}\d]+/gu) ?? ([] as string[]);
  // In a name, `min` is more likely a minimum.
  const unit = words.length > 1 && words.at(-1) !== 'min' ? UNIT_WORDS.get(words.at(-1)!) : undefined;
  if (unit || (words.length > 1 && words.at(-1) === 'utc')) words.pop();
  if (unit && words.at(-1) === 'in') words.pop();
  return { stem: words.join(''), unit };
}

/** The unit of a column's bare numbers, and how that is known. What the log says wins over what was `given`. */
function unitOf(
  name: string,
  allNames: string[],
  values: unknown[],
  given: Unit | undefined,
): { unit: Unit; why: string } | undefined {
  const { unit } = splitUnit(name);
  if (unit) return { unit, why: 'by its name' };
  if (given) return { unit: given, why: 'as given' };
  // morgan writes milliseconds just as nginx writes seconds, and few applications mostly take over two seconds.
  if (
    name.endsWith(UNNAMED_SECONDS) &&
    values.filter((value) => Number(value) > 2).length * 2 > values.length
  )
    return undefined;
  const convention = CONVENTIONS.find(
    ({ name: pattern, beside }) =>
      pattern.test(name) && (!beside || allNames.some((other) => beside.test(other))),
  );
  return convention && { unit: convention.unit, why: `as ${convention.writer} writes it` };
}

export function looksLikeLatency(value: unknown): boolean {
  return splitAmount(value) !== undefined;
}

/** The decimal mark that the values show, if any of them can be read in only one way. */
function findDecimalMark(values: unknown[]): DecimalMark | undefined {
  const amounts = values.map((value) => splitAmount(value)?.amount ?? '');
  const only = (mark: DecimalMark, other: DecimalMark): number =>
    amounts.filter((amount) => WELL_FORMED[mark].test(amount) && !WELL_FORMED[other].test(amount)).length;
  const lead = only('point', 'comma') - only('comma', 'point');
  return lead === 0 ? undefined : lead > 0 ? 'point' : 'comma';
}

/** Works out from a sample how a column writes its latencies. `note` tells the unit, where the values do not. */
export function findLatencyFormat(
  name: string,
  allNames: string[],
  values: unknown[],
  given: LatencyChoices,
): LatencyChoices & { note: string } {
  const found = unitOf(name, allNames, values, given.latencyUnit);
  const bare = values.filter((value) => !splitAmount(value)?.unit).length;
  if (!found && bare === values.length)
    throw new Error(
      `The column ${describeValue(name)} does not give its unit (its first value is ${describeValue(values[0])}). Give --latency-unit s, ms, us or ns.`,
    );
  const note = found && bare > 0 ? `, in ${found.unit} ${found.why}` : '';
  return { latencyUnit: found?.unit, decimal: given.decimal ?? findDecimalMark(values), note };
}

/** Milliseconds, or NaN for what is no latency. Throws for a value that could be read in two ways. */
export function readLatency(value: unknown, format: LatencyChoices, delimiter?: string): number {
  let { latencyUnit: unit, decimal } = format;
  const isPlain = typeof value === 'number' || (decimal === 'point' && PLAIN.test(value as string));
  if (unit && isPlain) return Number(value) * UNIT_MS[unit];

  const parts = splitAmount(value);
  if (!parts) return NaN;
  const { amount } = parts;
  unit = parts.unit ?? unit;
  if (!unit)
    throw new Error(`The latency ${describeValue(value)} has no unit. Give --latency-unit s, ms, us or ns.`);
  // Semicolons between the columns are a sign of a country where a point may group thousands.
  if (!decimal && AMBIGUOUS.test(amount) && (delimiter === ';' || amount.includes(',')))
    throw new Error(
      `The latency ${describeValue(value)} can be read in two ways. Give --decimal point or comma.`,
    );
  decimal ??= WELL_FORMED.point.test(amount) ? 'point' : 'comma';
  if (!WELL_FORMED[decimal].test(amount)) return NaN;
  const digits =
    decimal === 'point' ? amount.replaceAll(',', '') : amount.replaceAll('.', '').replace(',', '.');
  return Number(digits) * UNIT_MS[unit];
}

function splitAmount(value: unknown): { amount: string; unit: Unit | undefined } | undefined {
  if (typeof value !== 'string' && typeof value !== 'number') return undefined;
  const [, amount, word] = AMOUNT_AND_UNIT.exec(String(value).trim().toLowerCase()) ?? [];
  if (amount === undefined || (word !== '' && !UNIT_WORDS.has(word!))) return undefined;
  return { amount: amount.replaceAll(/['’\s]/g, ''), unit: UNIT_WORDS.get(word!) };
}
