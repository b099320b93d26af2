import { BulkheadConfigError } from '../core/model/config-error.js';
import { describeValue } from '../core/util/describe-value.js';
import { fillPlaceholders, fromEnvironment } from './placeholders.js';
import { relaxed, valuesByKey, type Property } from './property.js';

// Before Spring Boot 2.4, a document named its profile with `spring.profiles`.
const CONDITION = /^spring\.(config\.activate\.onprofile|profiles)(\[\d+\])?$/;
const LONGEST_CONDITION = 1000;

/** The documents that apply. Unless `chosen` is given, the environment or the file names the profiles. */
export function activeDocuments(documents: Property[][], chosen: string[] | undefined): Property[][] {
  const conditionsOf = (document: Property[]): Property[] =>
    document.filter(({ key, value }) => value !== '' && CONDITION.test(relaxed(key)));
  if (documents.every((document) => conditionsOf(document).length === 0)) return documents;

  const values = valuesByKey(documents.filter((document) => conditionsOf(document).length === 0).flat());
  const profiles = activeProfiles(values, chosen);
  return documents.filter((document) => {
    const expressions = conditionsOf(document).flatMap(({ value }) => splitList(value));
    return expressions.length === 0 || expressions.some((expression) => holds(expression, profiles));
  });
}

function activeProfiles(values: Map<string, string>, chosen: string[] | undefined): Set<string> {
  function list(key: string): string[] {
    const items = [values.get(relaxed(key)) ?? ''];
    for (let index = 0, item; (item = values.get(`${relaxed(key)}[${index}]`)) !== undefined; index++)
      items.push(item);
    return splitList(fillPlaceholders({ key, value: fromEnvironment(key) ?? items.join() }, values));
  }

  const named = [...list('spring.profiles.include'), ...(chosen ?? list('spring.profiles.active'))];
  const unfilled = named.find((profile) => profile.startsWith('@'));
  if (unfilled)
    throw new BulkheadConfigError(
      `The active profile is ${describeValue(unfilled)}, which only Maven can fill in. Name it with the option profiles.`,
    );
  const profiles = new Set(named.length > 0 ? named : list('spring.profiles.default'));
  if (profiles.size === 0) profiles.add('default');
  // A Set visits what is added on the way, so groups may hold groups.
  for (const profile of profiles)
    for (const member of list(`spring.profiles.group.${profile}`)) profiles.add(member);
  return profiles;
}

function splitList(text: string): string[] {
  return text
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}

/** Evaluates a profile expression, such as `prod & !(eu | uk)`. */
function holds(expression: string, profiles: Set<string>): boolean {
  const tokens = (expression.match(/[!&|()]|[^\s!&|()]+/g) ?? []).reverse();
  const malformed = (): Error =>
    new BulkheadConfigError(
      `${describeValue(expression)} is not a profile expression. Write one such as 'prod & !(eu | uk)'.`,
    );

  function operand(): boolean {
    const token = tokens.pop();
    if (token === undefined || '&|)'.includes(token)) throw malformed();
    if (token === '!') return !operand();
    return token === '(' ? operandsUntil(')') : profiles.has(token);
  }

  function operandsUntil(end: string | undefined): boolean {
    const operands = [operand()];
    // Spring gives & and | no precedence: to mix them takes parentheses.
    const operator = tokens.at(-1) === '&' ? '&' : '|';
    let token;
    while ((token = tokens.pop()) === operator) operands.push(operand());
    if (token !== end) throw malformed();
    return operator === '&' ? operands.every(Boolean) : operands.some(Boolean);
  }

  if (expression.length > LONGEST_CONDITION) throw malformed();
  return operandsUntil(undefined);
}
