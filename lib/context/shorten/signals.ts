/** How surely a line tells why something failed, from 0 to 1. */
export const Strength = { cause: 1, failure: 0.8, trouble: 0.4, warning: 0.15, none: 0 } as const;

// oxlint-disable-next-line no-control-regex -- a tool that prints in red has marked the line itself
const RED = /\x1b\[(?:0?\d;)?[39]1[;m]/;
export const PASSED = /^\W{0,12}(?:[✓✔√]|ok\b|PASS\b|# Subtest)|(?:\.\.\. ?ok|\bPASSED|\bSKIPPED)\b/;
const ZERO_COUNT =
  /\b(?:0|no|without) (?:errors?|fail\w*|warnings?)|\b(?:errors?|fail\w*)[:= ] ?0\b|"errors?": ?(?:null|false|0\b|""|\[\])/gi;
export const CAUSE =
  /(?:Error|Exception)(?::| \[|$)|(?<![\w/.-])(?:(?:[Ee]rror|ERROR)(?::|\[| [A-Z]+\d)|[Ff]atal\b|FATAL|panic(?::|ked)|Traceback \(|Segmentation fault|undefined reference|Caused by:|Uncaught |Unhandled )|[Aa]ssert\w{0,20}\b.{0,200}failed|Assertion:|\bE(?:CONNRE[A-Z]+|NOENT|ACCES|ADDRINUSE|TIMEDOUT|NOTFOUND|NOSPC)\b|^E {3}/;
const FAILURE =
  /\b(?:FAIL(?:ED|URES?)?|ERROR|CRITICAL)\b|ERR!|\[error\]|\d  +error  |^\W{0,12}(?:not ok\b|[Ee]rror |Fail(?:ures?|ed|ing)\b|\d+\) \S)|[✖✗✘⨯❌]|^\s{0,12}[×●] |\b[1-9]\d{0,9} (?:errors?|fail(?:ed|ing|ures?))\b|\*\*\* \[|^\*\* /;
/** How shells, package managers, compilers and git say that they have given up. */
const GAVE_UP =
  /^[Ee]: \S|^! (?:Undefined|Missing) |: command not found|CMake Error|Execution halted|Out of memory|No space left|core dumped|What went wrong:|\([A-Z]\w{1,40}Error\)$|DATA RACE|Undefined symbols|^CONFLICT \(|\[rejected\]|called after throwing|: \*\*\* |\b(?:Failures|Errors): [1-9]/;
/** In JSON or logfmt. 50 and 60 are the numbers that pino and bunyan give to error and fatal. */
const ERROR_LEVEL = /\b(?:level|severity)(?:": ?|=)"?(?:error|fatal|critical)\b|"level":[56]0\b/i;
const WARNING = /\bwarn(?:ing)?\b|\bdeprecat/i;
const TROUBLE =
  /(?<![\w/.-])(?:errors?|fail(?:ed|s|ures?|ing)?|exception|(?:un)?expected|cannot|can't|could not|couldn't|unable to|not found|no such|does not exist|denied|refused|timed out|timeout|missing|invalid|undefined|abort(?:ed|ing)|crash(?:ed)?|killed)(?![\w/-]|\.\w)|^\s{0,12}[\w./\\-]{1,200}\.\w{1,8}: ?\d+(?::\d+)?: |^\s*\^[~^]*$/i;
export const NONZERO_EXIT =
  /\bexit(?:ed)?(?: with)?(?: (?:exit )?(?:code|status|value))?:? \(?-?[1-9]|\bnon-?zero (?:exit|code|status)/i;
/** A shell's prompt, also after a terminal code, and that of GitHub Actions. */
export const PROMPTS = ['\n$ ', 'K$ ', 'm$ ', '[group]Run '];

/** `line` is the cleaned form of `raw`. A word that is added here needs its hint in `hints.ts`. */
export function strengthOf(line: string, raw: string): number {
  if (PASSED.test(line)) return Strength.none;
  const claims = line.replace(ZERO_COUNT, '');
  if (CAUSE.test(claims)) return Strength.cause;
  if ([FAILURE, GAVE_UP, ERROR_LEVEL, NONZERO_EXIT].some((sign) => sign.test(claims)))
    return Strength.failure;
  if (WARNING.test(claims)) return Strength.warning;
  return TROUBLE.test(claims) || RED.test(raw) ? Strength.trouble : Strength.none;
}

// A status, a level, an exit code or a count of none tells one outcome from another; other numbers tell only cases apart.
const NUMBER =
  /\d(?<!(?:status|code|HTTP|errno|"level)\W{1,2}\d{1,3}|(?:\b0(?= (?:err|fail|warn))|(?:rors?|ures?|iled|with|exit)\W{1,2}0))[\da-f.]*/g;
const PARAMETER = /"[^"]*"|'[^']{0,80}'|\b\[[^\]]{0,80}\]/g;

const TITLE_MARK = /^\W{0,12}?([✖✗✘×●⨯❌]|not ok|FAIL|#\) )/;

/** Equal for lines that differ only in their numbers. */
export function shapeOf(line: string): string {
  return line.replace(NUMBER, '#');
}

/** Equal for shapes that differ only in what they quote. */
export function templateOf(shape: string): string {
  const text = shape.replace(/\s\s+/g, ' ').trim();
  return text.replace(PARAMETER, (quoted, at: number) => {
    // In `error: 'connection lost'` the quotation is the message itself.
    const isMessage = quoted.includes(' ') && /[:=] ?$/.test(text.slice(Math.max(0, at - 2), at));
    return isMessage ? quoted : '"';
  });
}

/** Equal for lines that open alike and name the same kind of error, such as the titles of one suite's tests. */
export function familyOf(line: string): string {
  const opening = TITLE_MARK.exec(line)?.[1] ?? /[A-Za-z]{2,}(?:[^A-Za-z]+[A-Za-z]+)?/.exec(line)?.[0];
  const kind = line.search(/[Ee]rror\b|Exception\b/);
  return `${opening} ${kind === -1 ? '' : line.slice(Math.max(0, kind - 12), kind + 18)}`;
}
