import { HttpException } from '@nestjs/common';
import common from '@nestjs/common/package.json' with { type: 'json' };
import { BulkheadFullException } from 'nestjs-bulkhead';
import { expect, it } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };

it('runs the library and the tests on Nest 12, and on the lowest Nest that the peer range allows', ({
  task,
}) => {
  const lowest = /[\d.]+/.exec(manifest.peerDependencies['@nestjs/common'])![0];
  expect(common.version).toMatch(new RegExp(task.file.projectName === 'nest11' ? `^${lowest}$` : '^12\\.'));
  expect(Object.getPrototypeOf(BulkheadFullException)).toBe(HttpException);
});
