import { DateTime } from 'luxon';
import { describeValue } from '../../core/util/describe-value.js';

export type DateOrder = 'dmy' | 'mdy';

/** A spreadsheet counts days from 30 December 1899. */
const SPREADSHEET_DAY_OF_1970 = 25_569;
const NUMBER = /^\d+([.,]\d+)?$/;
const DATE_AND_TIME =
  /^\[?(.{6,40}?)(?:T|:|,? +| @ | at )(\d\d?):([0-5]\d)(?::((?:[0-5]\d|60)(?:[.,]\d+)?))?(.{0,20}?)\]?$/i;
const DATE_FORMATS = ['yyyy M d', 'd MMM yy', 'MMM d yy'];

/** Luxon takes longer than all else that is done with a line, so it is asked once for each hour of a log. */
const hours = new Map<string, Record<DateOrder, number>>();

/** Milliseconds since 1970, or NaN. A time with no zone is UTC. Throws for a date that could be two. */
export function readTime(value: unknown, order?: DateOrder): number {
  if (typeof value === 'number') return fromNumber(value);
  if (typeof value !== 'string') return NaN;
  if (NUMBER.test(value)) return fromNumber(Number(value.replace(',', '.')));

  const [, date, hour, minute, second = '0', suffix] = DATE_AND_TIME.exec(value) ?? [];
  if (date === undefined) return NaN;
  const key = `${date} ${hour} ${suffix}`;
  let start = hours.get(key);
  if (!start) {
    if (hours.size >= 10_000) hours.clear();
    hours.set(key, (start = readHour(date, hour! + suffix!)));
  }
  if (!order && !Object.is(start.dmy, start.mdy))
    throw new Error(
      `The order of day and month in ${describeValue(date)} is not certain. Give --date-order dmy or mdy.`,
    );
  return (
    start[order ?? 'dmy'] + Number(minute) * 60_000 + Math.round(Number(second.replace(',', '.')) * 1000)
  );
}

export function looksLikeTime(value: unknown): boolean {
  return !Number.isNaN(readTime(value, 'dmy') || readTime(value, 'mdy'));
}

/** The order of day and month, if the values hold a date that can be read in only one way. */
export function findDateOrder(values: unknown[]): DateOrder | undefined {
  const times = values.filter(looksLikeTime);
  const orders = (['dmy', 'mdy'] as const).filter((order) => times.every((time) => readTime(time, order)));
  return orders.length === 1 ? orders[0] : undefined;
}

/** For any date from 2001 to 2096, a number's size tells its unit. */
function fromNumber(value: number): number {
  if (value >= 36_892 && value < 71_590) return Math.round((value - SPREADSHEET_DAY_OF_1970) * 86_400_000);
  for (let perSecond = 1; perSecond <= 1e9; perSecond *= 1000)
    if (value >= 0.978e9 * perSecond && value < 4e9 * perSecond)
      return Math.round(value * (1000 / perSecond));
  return NaN;
}

function readHour(date: string, hour: string): Record<DateOrder, number> {
  // Without the weekday and the punctuation, and with a month's name cut to three letters, few formats are left.
  const day = date.replace(/^(mon|tue|wed|thu|fri|sat|sun)\w*/i, '').match(/\d+|(?<![a-z])[a-z]{3}/gi);
  const clock = hour.replaceAll(/[\s:]|Z|UTC|GMT/gi, '');
  const clockFormat = (/m/i.test(clock) ? 'ha' : 'H') + (/[-+]/.test(clock) ? 'ZZZ' : '');
  const read = (format: string): number =>
    DateTime.fromFormat(`${day?.join(' ')} ${clock}`, `${format} ${clockFormat}`, {
      zone: 'utc',
      locale: 'en-US',
    }).toMillis();
  const certain = DATE_FORMATS.reduce((found, format) => found || read(format), NaN);
  return { dmy: certain || read('d M yy'), mdy: certain || read('M d yy') };
}
