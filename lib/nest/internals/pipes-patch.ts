import type { PipeTransform } from '@nestjs/common';
import { PipesConsumer } from '@nestjs/core/pipes/pipes-consumer.js';
import { unsupportedNest } from './unsupported.js';

/** The `data` of our hidden parameter. */
export const HIDDEN = Symbol('nestjs-bulkhead.context');

/** Puts a value through the handler's pipes. `type` is Nest's number for its kind of parameter. */
export type Pipe = (value: unknown, described: { type: number; metatype: unknown }) => Promise<unknown>;

/** The value of the hidden parameter. */
export interface HiddenArgument {
  /** Called in place of the pipes, for the arguments that it carries. */
  pipeArguments(pipe: Pipe): Promise<unknown>;
}

const notInEffect = (): Error =>
  unsupportedNest('PipesConsumer.apply', "a handler's payload would skip its pipes");

/** A pipe for the hidden parameter. The patch leaves it out, so it runs only if Nest has gone around the patch. */
export const FAIL_UNLESS_PATCHED: PipeTransform = {
  transform() {
    throw notInEffect();
  },
};

let isPatched = false;

/**
 * Nest puts every custom parameter through the user's pipes, with no way to opt out, and most pipes would throw on
 * ours. So the pipes get the arguments that it carries in its place. Other parameters pass as before.
 */
export function patchPipes(): void {
  if (isPatched) return;
  const apply: PipesConsumer['apply'] = Reflect.get(PipesConsumer.prototype, 'apply');
  const patched: PipesConsumer['apply'] = function (this: PipesConsumer, value, metadata, pipes) {
    if ((metadata.data as unknown) !== HIDDEN) return apply.call(this, value, metadata, pipes);
    const usersPipes = pipes.filter((pipe) => pipe !== FAIL_UNLESS_PATCHED);
    const pipe: Pipe = (argument, described) => apply.call(this, argument, described as never, usersPipes);
    return Promise.resolve((value as HiddenArgument | undefined)?.pipeArguments(pipe)).then(() => value);
  };
  isPatched = typeof apply === 'function' && Reflect.set(PipesConsumer.prototype, 'apply', patched);
  if (!isPatched) throw notInEffect();
}

/** Rejects if the patch was made and something has undone it since. */
export async function checkPipesPatch(): Promise<void> {
  if (!isPatched) return;
  await new PipesConsumer().apply(undefined, { data: HIDDEN } as never, [FAIL_UNLESS_PATCHED]);
}
