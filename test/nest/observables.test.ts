import { Injectable } from '@nestjs/common';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { concatMap, lastValueFrom, Observable, timer, toArray } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/nest.js';

describe('the calls that a guarded Observable makes once it is subscribed to', () => {
  it('take its tenant, and those of its subscriber do not', async () => {
    @Injectable()
    class Reports {
      @Bulkhead({ name: 'reports', returns: 'observable', classify: () => ({ partition: 'acme' }) })
      rows(): Observable<unknown> {
        return timer(1).pipe(concatMap(tenantOfCall));
      }
    }
    const { app } = await startApp({
      providers: [Reports],
      options: { compartments: { paused: { maxConcurrentCalls: 0, partitions: { maxConcurrentCalls: 1 } } } },
    });
    const paused = app.get(BulkheadRegistry).get('paused');
    const tenantOfCall = () => paused.execute(() => {}).catch((error) => error.partition);
    const both = app
      .get(Reports)
      .rows()
      .pipe(concatMap(async (inner) => ({ inner, outer: await tenantOfCall() })));
    expect(await lastValueFrom(both.pipe(toArray()))).toEqual([{ inner: 'acme', outer: undefined }]);
  });
});
