import { setTimeout as sleep } from 'node:timers/promises';
import {
  Catch,
  Inject,
  Injectable,
  Scope,
  UseFilters,
  UsePipes,
  type ArgumentMetadata,
} from '@nestjs/common';
import { Bulkhead, BulkheadFullException, BulkheadRegistry, BulkheadSignal } from 'nestjs-bulkhead';
import { defer, of } from 'rxjs';
import { beforeAll, describe, expect, test } from 'vitest';
import { block, startMeasuring } from '../../support/event-loop.js';
import { eventually, Work } from '../../support/nest.js';
import { noteIn, type Note, type Wire } from './wires.js';

export const FULL = { code: 'BULKHEAD_FULL', compartment: 'desk', reason: 'full', retryAfterMs: 1000 };
export const ONE = { name: 'desk', maxConcurrentCalls: 1 };
export const ONE_AND_A_QUEUE = { ...ONE, maxWaitDuration: '20s' };

/** Everything but the lines about saturation, which come once for each episode. */
export const complaints = (logs: string[]) =>
  logs.filter((line) => !line.startsWith('log:') && !line.includes('is saturated'));

/** What holds on every transport. */
export function behaviour(wire: Wire) {
  describe.skipIf(wire.server?.isMissing)(`over ${wire.name}`, () => {
    beforeAll(async () => {
      await wire.server?.ready();
    });

    test("refuses with the transport's own error, names no tenant, logs no line for it, and recovers", async () => {
      const work = new Work();
      @wire.host()
      class Desk {
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 2, partitions: { maxConcurrentCalls: 1 } })
        @wire.handler('work')
        work(@wire.payload() note: Note) {
          return work.run(note);
        }
      }
      const classify = (context: any) => ({ partition: noteIn(wire, context).text });
      const { call, logs, status } = await wire.start(Desk, { options: { classify } });

      const running = [call('work', 'secret-a'), call('work', 'secret-b')];
      await work.reaches(2);
      const refused = [await call('work', 'secret-c'), await call('work', 'secret-a')];
      expect(refused).toMatchObject([{ error: FULL }, { error: { ...FULL, reason: 'partition-full' } }]);
      const invalid = await call('work', 'secret'.repeat(50));
      expect(invalid).toMatchObject({ error: { code: 'BULKHEAD_INVALID_PARTITION' } });
      expect(JSON.stringify([refused, invalid, logs])).not.toContain('secret');

      work.finishAll();
      expect(await Promise.all(running)).toEqual([{ text: 'secret-a' }, { text: 'secret-b' }]);
      expect(await call('work', 'later')).toEqual({ text: 'later' });
      expect(status('desk').totals).toMatchObject({ admitted: 3, rejected: 2 });
      expect(complaints(logs)).toEqual([]);
    });

    test('makes callers wait, and holds the slot of an Observable until it ends, in request scope', async () => {
      const work = new Work();
      @Injectable({ scope: Scope.REQUEST })
      class PerRequest {}
      @Bulkhead(ONE_AND_A_QUEUE)
      @wire.host()
      class Desk {
        constructor(@Inject(PerRequest) readonly scoped: PerRequest) {}

        @wire.handler('work')
        work(@wire.payload() note: Note) {
          return defer(() => work.run(note));
        }
      }
      const { call, until } = await wire.start(Desk, { providers: [PerRequest] });
      const calls = ['a', 'b', 'c'].map((text) => call('work', text));
      await until('desk', { active: 1, queued: 2 });
      work.finishAll();
      expect(await Promise.all(calls)).toEqual([{ text: 'a' }, { text: 'b' }, { text: 'c' }]);
      expect(work.peak).toBe(1);
      await until('desk', { active: 0 });
    });

    test("with eventLoop, charges a handler's time on the loop to its compartment", async () => {
      @wire.host()
      class Desk {
        @wire.handler('work')
        @Bulkhead(ONE)
        async work(@wire.payload() note: Note) {
          await sleep(1);
          block(30);
          return note;
        }
      }
      const { call, status, app } = await wire.start(Desk, { options: { eventLoop: { maxDelay: '10s' } } });
      await startMeasuring(app.get(BulkheadRegistry));
      // Time in which the thread waits for a CPU is not charged, so on a loaded machine one call can come out short.
      await eventually(async () => {
        await call('work', 'a');
        expect(status('desk').cpu?.msPerCall).toBeGreaterThanOrEqual(29);
      });
    });

    test('calls the fallback, and times a call out without freeing its slot', async () => {
      const work = new Work();
      @wire.host()
      class Desk {
        @wire.handler('work')
        @Bulkhead({ ...ONE, maxCallDuration: 20, fallback: 'busy' })
        work(@wire.payload() note: Note) {
          return work.run(note);
        }

        busy({ text }: Note, error: BulkheadFullException) {
          return { text: `${text} met ${error.reason}` };
        }
      }
      const { call, until, logs } = await wire.start(Desk);
      expect(await call('work', 'a')).toMatchObject({
        error: { code: 'BULKHEAD_TIMEOUT', compartment: 'desk' },
      });
      expect(await call('work', 'b')).toEqual({ text: 'b met full' });
      work.finishAll();
      await until('desk', { active: 0 });
      expect(complaints(logs)).toEqual([]);
    });

    test("tells the caller of a provider's rejection, in a guarded and an unguarded handler", async () => {
      @Injectable()
      class Backend {
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 0 })
        async ask() {}
      }
      @wire.host()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @wire.handler('work')
        @Bulkhead()
        work() {
          return this.backend.ask();
        }

        @wire.handler('other')
        other() {
          return this.backend.ask();
        }
      }
      const { call, logs } = await wire.start(Desk, { providers: [Backend] });
      expect([await call('work', 'a'), await call('other', 'b')]).toMatchObject([
        { error: FULL },
        { error: FULL },
      ]);
      expect(complaints(logs)).toEqual([]);
    });

    test("keeps classify's plan and deadline, also in a provider, with no fallback and no line in the log", async () => {
      const work = new Work();
      @Injectable()
      class Backend {
        @Bulkhead({ name: 'db', fallback: () => ({ text: 'fallback' }) })
        async ask(note: Note, @BulkheadSignal() signal?: AbortSignal) {
          if (note.text === 'slow') await sleep(20_000, undefined, { signal });
          return work.run(note);
        }
      }
      @wire.host()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @wire.handler('work')
        @Bulkhead({ ...ONE, fallback: () => ({ text: 'fallback' }) })
        work(@wire.payload() note: Note) {
          return this.backend.ask(note);
        }

        @wire.handler('other')
        other(@wire.payload() note: Note) {
          return this.backend.ask(note);
        }
      }
      const msLeft = { past: -1, waits: 20, slow: 100, patient: 20_000 };
      const classify = (context: any) => ({
        partition: 'acme',
        plan: 'pro',
        deadline: Date.now() + msLeft[noteIn(wire, context).text],
      });
      const db = {
        maxWaitDuration: '20s',
        partitions: { maxConcurrentCalls: 1, plans: { pro: { maxConcurrentCalls: 2 } } },
      };
      const options = { classify, compartments: { db } };
      const { call, logs, until } = await wire.start(Desk, { providers: [Backend], options });
      const late = (compartment: string) => ({
        error: { code: 'BULKHEAD_FULL', compartment, reason: 'deadline-exceeded' },
      });

      expect(await call('work', 'past')).toMatchObject(late('desk'));
      expect(await call('work', 'slow')).toMatchObject({
        error: { code: 'BULKHEAD_TIMEOUT', compartment: 'db' },
      });
      const running = [call('work', 'patient'), call('other', 'patient')];
      await work.reaches(2);
      expect(await call('other', 'waits')).toMatchObject(late('db'));
      work.finishAll();
      expect(await Promise.all(running)).toEqual([{ text: 'patient' }, { text: 'patient' }]);
      await until('db', { active: 0, queued: 0 });
      expect(complaints(logs)).toEqual([]);
    });

    test("lets the user's filters go first", async () => {
      const caught: unknown[] = [];
      @Catch(wire.exception ?? Error)
      class Filter {
        catch(error: unknown) {
          caught.push(error);
          return of({ text: 'filtered' });
        }
      }
      @wire.host()
      @UseFilters(new Filter())
      class Desk {
        @wire.handler('work')
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 0 })
        work() {}
      }
      const { call } = await wire.start(Desk);
      void call('work', 'a');
      await eventually(() => expect(caught).toHaveLength(1));
      expect((caught[0] as Error).cause).toBeInstanceOf(BulkheadFullException);
    });

    test.each([
      { decorated: false, piped: false },
      { decorated: false, piped: true },
      { decorated: true, piped: true },
    ])('changes nothing that a handler or a pipe is given: %o', async ({ decorated, piped }) => {
      const seen: unknown[] = [];
      const show = (value: any) =>
        value?.text ?? (typeof value === 'object' ? value?.constructor?.name : typeof value);
      const pipe = {
        transform(value: any, { type, metatype, data }: ArgumentMetadata) {
          seen.push(`pipe: ${show(value)}, ${type}, ${metatype?.name}, ${data}`);
          return value?.text ? { text: `piped ${value.text}` } : value;
        },
      };
      const payload = () => (decorated ? wire.payload() : () => {});
      const record = (args: unknown[]) => (seen.push(args.map(show).join()), { text: 'done' });
      @wire.host()
      @UsePipes(...(piped ? [pipe] : []))
      class Desk {
        @wire.handler('work')
        @Bulkhead()
        work(@payload() _first: object, _second: string) {
          return record([...arguments]);
        }

        @wire.handler('other')
        other(@payload() _first: object, _second: string) {
          return record([...arguments]);
        }
      }
      const { call, status } = await wire.start(Desk);
      expect(await call('other', 'note')).toEqual({ text: 'done' });
      const unguarded = new Set(seen.splice(0));
      expect(await call('work', 'note')).toEqual({ text: 'done' });
      expect(new Set(seen)).toEqual(unguarded);
      expect(seen.at(-1)).toContain('note');
      expect(status('Desk.work').totals.admitted).toBe(1);
    });

    if (!wire.seesCallerLeave) return;

    test("drops a waiter whose caller has left, and aborts a running call's signal but keeps its slot", async () => {
      const work = new Work();
      const signals: AbortSignal[] = [];
      @wire.host()
      class Desk {
        @wire.handler('work')
        @Bulkhead(ONE_AND_A_QUEUE)
        work(@wire.payload() note: Note, @BulkheadSignal() signal: AbortSignal) {
          signals.push(signal);
          return work.run(note);
        }
      }
      const { call, until, status, logs } = await wire.start(Desk);
      const running = call('work', 'a');
      await work.reaches(1);
      const waiting = call('work', 'b');
      await until('desk', { queued: 1 });
      waiting.leave();
      await until('desk', { queued: 0 });
      expect(signals[0]!.aborted).toBe(false);

      running.leave();
      await eventually(() => expect(signals[0]!.aborted).toBe(true));
      expect(status('desk')).toMatchObject({ active: 1, totals: { cancelled: 1 } });
      expect(complaints(logs)).toEqual([]);
      work.finishAll();
      await until('desk', { active: 0 });
      expect(work.started).toBe(1);
    });
  });
}
