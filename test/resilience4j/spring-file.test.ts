import fc from 'fast-check';
import { fromResilience4j } from 'nestjs-bulkhead/resilience4j';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { stringify } from 'yaml';

afterEach(() => vi.unstubAllEnvs());

const ORDERS = 'resilience4j.bulkhead.instances.OrderService';
const YAML = `resilience4j.bulkhead:
  instances:
    OrderService:
      maxConcurrentCalls: 150
      maxWaitDuration: 1000ms
`;
const orders = (text, options?) => fromResilience4j(text, options).compartments.OrderService;

describe('one configuration, however it is written', () => {
  it.each([
    ['YAML', YAML],
    ['bytes', new TextEncoder().encode(YAML)],
    ['UTF-16, as PowerShell saves it', Buffer.from(`\uFEFF${YAML.replaceAll('\n', '\r\n')}`, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(`\uFEFF${YAML}`, 'utf16le').swap16()],
    ['a comment in Latin-1', Buffer.from(`# Größe\n${YAML}`, 'latin1')],
    [
      'two joined files, each with a byte-order mark',
      `\uFEFF${YAML.replace('150', '1')}\n---\n\uFEFF${YAML}`,
    ],
    [
      'properties with colons, in two documents',
      `${ORDERS}.maxConcurrentCalls: 150\n${ORDERS}.maxWaitDuration: 1s\n#---\nspring.config.activate.on-profile: dev\nserver.port: 1`,
    ],
    [
      'two joined properties files',
      `${ORDERS}.maxConcurrentCalls=150\n${ORDERS}.maxWaitDuration=1s\n---\nspring.profiles=dev\n${ORDERS}.maxWaitDuration=2s`,
    ],
    ['a byte-order mark and CRLF', `\uFEFF${YAML.replaceAll('\n', '\r\n')}`],
    [
      'a whole application.yml',
      `---
info:
  version: @project.version@
  script: |
    a=b
spring.datasource.url: \${NOT_SET}
resilience4j:
  retry.instances.OrderService.maxAttempts: 3
  bulkhead:
    metrics.enabled: true
    backends:
      OrderService:
        max-concurrent-calls: "150" # peak
        max_wait_duration: PT1S
        event-consumer-buffer-size: 10
        fair-call-handling-enabled: true
---
`,
    ],
    [
      'anchors',
      `base: &base\n  maxConcurrentCalls: 150\n  maxWaitDuration: 5s\n${ORDERS}:\n  <<: *base\n  maxWaitDuration: 1s`,
    ],
    ['flat YAML', `${ORDERS}.maxConcurrentCalls: 150 # peak\n${ORDERS}.maxWaitDuration: '1s'`],
    ['JSON', JSON.stringify({ [ORDERS]: { maxConcurrentCalls: 150, maxWaitDuration: 1000 } }, null, 2)],
    [
      'properties',
      `# Orders:\n  ${ORDERS}.MAX_CONCURRENT_CALLS = 150 \n! old\n\n${ORDERS}.max-wait-duration=1000000us`,
    ],
    ['properties with other separators', `${ORDERS}.maxConcurrentCalls:150\n${ORDERS}.maxWaitDuration 1S`],
    [
      'properties with escapes',
      `dir=C:\\\\\n${ORDERS}.\\\n  maxConcurrentCalls=\\u003150\n${ORDERS}.maxWaitDuration=1s`,
    ],
    ['a later value for the same setting', `${ORDERS}.max-concurrent-calls: many\n${YAML}`],
  ])('%s', (_, text) => {
    expect(fromResilience4j(text)).toEqual({
      defaults: {},
      compartments: { OrderService: { maxConcurrentCalls: 150, maxWaitDuration: 1000 } },
    });
  });

  it('keeps any name as it is', () => {
    const names = fc.oneof(
      fc.constantFrom('__proto__', 'constructor', '007', 'a.b'),
      fc.stringMatching(/^[\w.-]{1,12}$/),
    );
    fc.assert(
      fc.property(names, fc.nat(), (name, limit) => {
        const yaml = stringify({
          resilience4j: { bulkhead: { instances: { [`[${name}]`]: { maxConcurrentCalls: limit } } } },
        });
        for (const text of [yaml, `resilience4j.bulkhead.instances[${name}].maxConcurrentCalls=${limit}`])
          expect(Object.entries(fromResilience4j(text).compartments)).toEqual([
            [name, { maxConcurrentCalls: limit }],
          ]);
      }),
      { seed: 4 },
    );
  });

  it('gives nothing for other sections', () => {
    expect(fromResilience4j('resilience4j.retry.instances.a.maxAttempts=3')).toEqual({
      defaults: {},
      compartments: {},
    });
  });
});

describe('placeholders', () => {
  it.each([
    ['${ORDER_SLOTS:5}', 7],
    ['${order.slots}', 7],
    ['${NOT_SET:5}', 5],
    ['${NOT_SET:${app.max-calls:5}}', 9],
    ['${ORDER_SLOTS:${NOT_SET}}0', 70],
    ['${constructor:5}', 5],
  ])('%s is %d', (value, maxConcurrentCalls) => {
    vi.stubEnv('ORDER_SLOTS', '7');
    expect(orders(`order.slots=1\napp.maxCalls=9\n${ORDERS}.maxConcurrentCalls=${value}`)).toEqual({
      maxConcurrentCalls,
    });
  });
});

describe('profiles', () => {
  const when = (condition, limit) => `---\n${condition}\n${ORDERS}.maxConcurrentCalls: ${limit}\n`;
  const onProfile = (expression, limit) => when(`spring.config.activate.on-profile: "${expression}"`, limit);

  it.each([
    ['prod', [], 150],
    ['default', [], 1],
    ['prod', ['prod'], 1],
    ['dev, prod', ['prod'], 1],
    ['!prod', ['prod'], 150],
    ['prod & !(eu | uk)', ['prod', 'us'], 1],
    ['prod & !(eu | uk)', ['prod', 'uk'], 150],
  ])('"%s" with %j gives %d', (expression, profiles, maxConcurrentCalls) => {
    expect(orders(YAML + onProfile(expression, 1), { profiles })).toEqual({
      maxConcurrentCalls,
      maxWaitDuration: 1000,
    });
  });

  it('come from the option, else the environment, else the file', () => {
    const text = `spring.profiles:\n  active: [a]\n  group.big: c\n${YAML}${onProfile('a', 1)}${when('spring.profiles: b', 2)}${onProfile('c', 3)}`;
    vi.stubEnv('SPRING_PROFILES_ACTIVE', undefined);
    expect(orders(text).maxConcurrentCalls).toBe(1);
    vi.stubEnv('SPRING_PROFILES_ACTIVE', 'b');
    expect(orders(text).maxConcurrentCalls).toBe(2);
    expect(orders(text, { profiles: ['big'] }).maxConcurrentCalls).toBe(3);
  });

  it('divide a properties file too', () => {
    const text = `${ORDERS}.maxConcurrentCalls=1\n#---\nspring.config.activate.on-profile=prod\n${ORDERS}.maxConcurrentCalls=2`;
    expect([[], ['prod']].map((profiles) => orders(text, { profiles }).maxConcurrentCalls)).toEqual([1, 2]);
  });

  it('do not include a cloud platform, which is not guessed at', () => {
    const text = YAML + when('spring.config.activate.on-cloud-platform: kubernetes', 1);
    expect(() => orders(text)).toThrow('on-cloud-platform cannot be honoured');
    expect(orders(text, { onUnsupported() {} }).maxConcurrentCalls).toBe(150);
  });
});

describe('a mistake is named', () => {
  const bomb = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n');

  it.each<[string, any, RegExp]>([
    ['a path', 'config/application.yml', /not its path/],
    ['parsed YAML', { resilience4j: {} }, /takes a file's bytes or text/],
    [
      'UTF-16 that was read as UTF-8',
      Buffer.from(`\uFEFF${YAML}`, 'utf16le').toString(),
      /UTF-16.*readFileSync\(path\)/,
    ],
    [
      'a negative limit',
      YAML.replace('150', '-1'),
      /OrderService\.maxConcurrentCalls must be a whole number.*-1/,
    ],
    [
      'a bad duration',
      YAML.replace('1000ms', 'soon'),
      /OrderService\.maxWaitDuration must be a duration.*'soon'/,
    ],
    [
      'a Windows path that Spring refuses too',
      `dir=C:\\users\n${ORDERS}.maxConcurrentCalls=1`,
      /malformed.*users/,
    ],
    ['a list', YAML.replace('150', '[1, 2]'), /must be a single value/],
    ['a tab', YAML.replace('  instances', '\tinstances'), /Line 2 is not valid YAML/],
    ['a repeated key', `${YAML}      maxWaitDuration: 2s`, /Line 6 .*'maxWaitDuration' is given twice/],
    ['no space after a colon', `${ORDERS}:\n  maxConcurrentCalls:150`, /space after each colon/],
    [
      'a properties file joined to YAML',
      `${YAML}---\n${ORDERS}.maxConcurrentCalls=5`,
      /mixes YAML and properties/,
    ],
    [
      'an equals sign under resilience4j',
      'resilience4j:\n  bulkhead.instances.A.maxConcurrentCalls=5',
      /space after each colon/,
    ],
    [
      'instances with no indentation',
      YAML.replace('  instances', 'instances'),
      /not under resilience4j.bulkhead/,
    ],
    ['a name with dots', YAML.replace('OrderService', 'order.service'), /goes in brackets/],
    ['an unset placeholder', YAML.replace('150', '${NOT_SET}'), /maxConcurrentCalls needs \$\{NOT_SET\}/],
    ['a circular placeholder', `a: \${a}\n${YAML.replace('150', '${a}')}`, /refers to itself/],
    ['mixed operators', `${YAML}---\nspring.profiles: a & b | c`, /not a profile expression/],
    ['an alias in itself', `a: &a\n  b: *a\n${YAML}`, /alias/],
    ['aliases that multiply', `a0: &a0 x\n${bomb}\n${YAML}`, /alias/],
    ['endless nesting', `${YAML}a: ${'['.repeat(5000)}${']'.repeat(5000)}`, /YAML/],
    ['a huge file', YAML + '#'.repeat(1_000_000), /over 1000000 characters/],
  ])('%s', (_, text, message) => {
    expect(() => fromResilience4j(text)).toThrow(
      expect.objectContaining({ code: 'BULKHEAD_CONFIG', message: expect.stringMatching(message) }),
    );
  });
});
