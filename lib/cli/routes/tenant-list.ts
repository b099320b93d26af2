import { parse } from 'csv-parse/sync';
import { describeValue } from '../../core/util/describe-value.js';

const TENANT_HEADING = /^(x-)?tenants?[-_ ]?((id|name|key|slug)s?)?$/i;
const OTHER_HEADING =
  /^((customer|account|client|org|organi[sz]ation|workspace)s?)?[-_ ]?((id|name|key|slug)s?)?$/i;

/** The names in one column of CSV, or else on each line, without what spreadsheets and shells write above them. */
export function parseTenantList(text: string, isCsv: boolean): string[] {
  // Excel reads `sep=`, and Windows PowerShell writes `#TYPE`.
  const [preamble, separator] = /^(?:"?sep=(.)"?.*\n|#TYPE .*\n)?/i.exec(text)!;
  const body = text.replace(preamble, preamble && '\n');
  const rows = isCsv
    ? parse(body, {
        delimiter: separator ?? [',', ';', '\t'],
        relax_column_count: true,
        relax_quotes: true,
        ltrim: true,
      })
    : body.split('\n').map((line) => [line]);
  const header = rows.find((row) => row.join('').trim()) ?? [];
  const headings = header.filter((cell) => TENANT_HEADING.test(cell.trim()));
  const names = rows.flatMap((row, index) => {
    const isUnderHeading = headings.length === 1 && row.length === header.length;
    const cells = (isUnderHeading ? [row[header.indexOf(headings[0]!)]!] : row)
      .map((cell) => cell.trim())
      .filter(Boolean);
    if (cells.length > 1)
      throw new Error(
        `Row ${index + 1} has ${cells.length} columns. Keep only that of the tenants, or head it 'tenant'.`,
      );
    return cells;
  });

  const [first = '', second = ''] = names;
  const isUnderlined = /^--+$/.test(second);
  if (isUnderlined || TENANT_HEADING.test(first) || OTHER_HEADING.test(first)) {
    if (first)
      console.error(`Took ${describeValue(first)} as a heading. If it is a tenant, add it with --tenant.`);
    // The first may have been a title above the heading, and files that were joined have a heading each.
    const below = isUnderlined || TENANT_HEADING.test(second) ? 2 : 1;
    return names.slice(below).filter((name) => name !== first);
  }
  const heading = names.slice(0, 5).find((name) => TENANT_HEADING.test(name));
  if (heading)
    throw new Error(
      `${describeValue(heading)} looks like a heading, but is not first. Delete what is above it, or if it is a tenant, give it with --tenant.`,
    );
  return names;
}
