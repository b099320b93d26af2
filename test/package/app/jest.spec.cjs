const { Test } = require('@nestjs/testing');
const { testBulkheads } = require('nestjs-bulkhead/testing');
const { AppModule, overload } = require('./dist/app.js');

test('the route is guarded', async () => {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const result = await overload(module.createNestApplication({ forceCloseConnections: true }));
  expect(result).toEqual({ statuses: [200, 503], retryAfter: '1', admitted: 1 });
});

test('a test can force a refusal', async () => {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const app = module.createNestApplication({ forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  testBulkheads(app).force('slow', 'circuit-open');
  const body = await (await fetch(await app.getUrl())).json();
  await app.close();
  expect(body.reason).toBe('circuit-open');
});
