import * as v from 'valibot';

export const HEADER = { format: 'nestjs-bulkhead/cells', version: 1 } as const;
const RECORD_START = '\x1e';

const assignment = v.optional(
  v.strictObject({ cell: v.string(), move: v.optional(v.strictObject({ to: v.string(), id: v.string() })) }),
);
const recordSchema = v.union([
  v.strictObject({ tenant: v.string(), from: assignment, to: assignment, capacity: v.number() }),
  v.strictObject({ cell: v.string(), draining: v.boolean() }),
  // A checksum is a header with two more fields, since every reader of version 1 passes over headers.
  v.object({
    format: v.literal(HEADER.format),
    version: v.number(),
    lines: v.optional(v.number()),
    sha256: v.optional(v.string()),
  }),
]);

export type JournalRecord = v.InferOutput<typeof recordSchema>;

export function formatLine(record: JournalRecord): string {
  return `${RECORD_START}${JSON.stringify(record)}\n`;
}

/** The record that a line ends with, or `undefined` if the line is damaged. */
export function parseLine(line: string): JournalRecord | undefined {
  const start = line.lastIndexOf(RECORD_START);
  if (start > 0 && !isUnfinishedWrite(line.slice(0, start))) return undefined;
  try {
    return v.parse(recordSchema, JSON.parse(line.slice(start + 1)));
  } catch {
    return undefined;
  }
}

/** Whether the text can be what crashes left of records. Nobody was told that those were stored. */
export function isUnfinishedWrite(text: string): boolean {
  const [before, ...records] = text.split(RECORD_START);
  return before === '' && records.every((each) => '{"'.startsWith(each.slice(0, 2)) && !each.includes('\0'));
}
