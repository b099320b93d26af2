import { stripVTControlCharacters } from 'node:util';
import { UNIT_PATTERN, UNNAMED_SECONDS } from './latencies.js';
import { METHOD_PATTERN } from './requests.js';

/** One line of a log, by the names of its columns or fields. Fields may nest. */
export type LogRecord = Record<string, unknown>;

const TEXT_FORMATS = [
  // The combined format. `rest` begins after the referrer and the user agent, which are the sender's to write.
  /^[^[]*\[(?<time>\d\d\/\w{3}\/[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d{3}) \S+(?: "(?!\d)(?:[^"\\]|\\.)*" "(?:[^"\\]|\\.)*")?(?<rest>.*)$/,
  // An AWS Application Load Balancer; a Classic one has no type in front.
  /^(?:\w+ )?(?<time>\d{4}-\S+) \S+ \S+ \S+ \S+ (?<target_processing_time>-?[\d.]+) \S+ (?<status>\d+|-) \S+ \d+ \d+ "(?<request>[^"]*)"/,
  // Envoy's default. Istio's has three more fields before the byte counts.
  /^\[(?<time>\d{4}-[^\]]+)\] "(?<request>[^"]*)" (?<status>\d+) \S+ (?:\S+ \S+ "[^"]*" )?\d+ \d+ (?<duration_ms>\d+|-) /,
];
/** Any other line with a request and its status, as morgan writes. */
const REQUEST_AND_STATUS = new RegExp(
  String.raw`\b((?:${METHOD_PATTERN}) /\S{0,8192})(?: HTTP/\S+)?(?: -)? (\d{3})((?: .*)?)$`,
);
/** Node writes an IPv4 client as `::ffff:…`, and morgan writes `-` where nginx writes a size of 0. */
const NOT_NGINX = /^::|^[^"]*"[^"]*" \d{3} - /;
const TIME =
  /(?:\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d\d \w{3} \d{4}),?[T :]\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:\s[AP]M)?(?: ?[-+]\d\d:?\d\d\b)?/;
const QUOTED = /"((?:[^"\\]|\\.)*)"/g;
const AMOUNT = String.raw`\d[\d.]*(?:\s*(?:${UNIT_PATTERN}))?`;
const QUOTED_TIMING = new RegExp(String.raw`^(?:${AMOUNT}$|\w+=)`, 'i');
/** A number, with the name before it and the unit after it if it has them. */
const TIMING = new RegExp(
  String.raw`(?<=[\s([])(?:([a-z][\w-]*)(?:=|: ?))?(${AMOUNT})(?=[\s)\],;]|\.?$)`,
  'gi',
);
/** Where CloudWatch, Docker, Datadog and loggers put the line that the application wrote. */
const WRAPPERS = ['message', '@message', 'msg', 'log', 'Message', 'Content'];

/** Reads a line of JSON or of a known text format. Anything else gives undefined. */
export function parseLine(line: string): LogRecord | undefined {
  if (line.startsWith('{')) return parseJson(line);
  if (line.includes('\x1b')) line = stripVTControlCharacters(line);
  for (const format of TEXT_FORMATS) {
    const fields = format.exec(line)?.groups;
    if (fields?.rest !== undefined)
      return withTimings(fields.time, fields.request!, fields.status!, fields.rest, !NOT_NGINX.test(line));
    if (fields) return fields;
  }
  // `kubectl logs --timestamps`, `docker compose logs` and CloudWatch's export to S3 put a few words in front.
  const start = line.search(/\s\{"/);
  const record = start === -1 ? undefined : parseJson(line.slice(start + 1));
  const match = record ? null : REQUEST_AND_STATUS.exec(line);
  return match
    ? withTimings(TIME.exec(line.slice(0, match.index))?.[0], match[1]!, match[2]!, match[3]!)
    : record;
}

/** Replaces a line that a log service has wrapped in a record of its own with that line's fields. */
export function unwrap(record: LogRecord): LogRecord {
  for (const name of WRAPPERS) {
    const line = record[name];
    if (typeof line === 'string') record[name] = parseLine(line.trim()) ?? line;
  }
  return record;
}

function parseJson(line: string): LogRecord | undefined {
  const text = line.endsWith(',') ? line.slice(0, -1) : line;
  if (!text.endsWith('}')) return undefined;
  try {
    return unwrap(JSON.parse(text) as LogRecord);
  } catch {
    return undefined;
  }
}

/** Makes columns of the numbers at the end of a line. The best name among them is then the latency, as in CSV. */
function withTimings(
  time: string | undefined,
  request: string,
  status: string,
  rest: string,
  mayBeNginx = false,
): LogRecord {
  const record: LogRecord = { time, request, status };
  const text = rest.includes('"') ? rest.replaceAll(QUOTED, unquote) : rest;
  for (let match; (match = TIMING.exec(text));) {
    const [, name, value] = match as unknown as [string, string | undefined, string];
    if (name) ((record.named ??= {}) as LogRecord)[name] ??= value;
    else if (/[^\d.]/.test(value)) record.number_with_unit ??= value;
    // nginx writes seconds with three decimals, and by custom `$request_time` first. morgan writes milliseconds so.
    else if (value.at(-4) === '.' && Number(value) >= 0)
      record[mayBeNginx ? UNNAMED_SECONDS : 'last_number'] ??= value;
    // Apache's %D and %T come last, in units that the line does not give.
    else if (TIMING.lastIndex === text.length) record.last_number ??= value;
  }
  return record;
}

function unquote(_field: string, inner: string): string {
  return QUOTED_TIMING.test(inner) ? inner : '-';
}
