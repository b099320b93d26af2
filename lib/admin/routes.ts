import type { IncomingMessage } from 'node:http';
import { hostname } from 'node:os';
import { didYouMean } from '../core/config/did-you-mean.js';
import { definedLimitOf } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { Access } from './access.js';
import { asJson, PAGE, type Content } from './content.js';
import type { History } from './history.js';
import type { AdminSettings } from './options.js';
import { HttpError } from './http-error.js';
import { readResize } from './resize-request.js';

/** What each path of the admin server answers. */
export class Routes {
  private readonly access: Access;

  constructor(
    private readonly registry: BulkheadRegistry,
    private readonly history: History,
    private readonly settings: AdminSettings,
  ) {
    this.access = new Access(settings);
  }

  /** Throws an `HttpError` for a request that is not allowed or not understood. */
  async answer(request: IncomingMessage): Promise<Content> {
    const [path] = request.url!.split('?', 1) as [string];
    if (path === '/resize') {
      checkMethod(request, 'POST');
      this.access.checkChange(request.headers);
      return asJson(await this.resize(request));
    }
    if (path === '/status') {
      checkMethod(request, 'GET', 'HEAD');
      this.access.checkRead(request.headers);
      return asJson(this.status());
    }
    const file = PAGE.get(path);
    if (file === undefined)
      throw new HttpError(404, 'The admin server has GET /, GET /status and POST /resize.');
    checkMethod(request, 'GET', 'HEAD');
    this.access.checkPage(request.headers);
    return file;
  }

  private status(): object {
    const compartments = Object.entries(this.registry.status({ partitions: true })).map(([name, status]) => {
      const configuredCalls = definedLimitOf(this.registry.get(name));
      return [name, { ...status, configuredCalls, recent: this.history.recent(name, status) }] as const;
    });
    return {
      process: { hostname: hostname(), pid: process.pid },
      readOnly: !this.access.allowsChanges,
      eventLoop: this.registry.eventLoopStatus(),
      compartments: Object.fromEntries(compartments),
      context: this.settings.context?.status(),
    };
  }

  private async resize(request: IncomingMessage): Promise<object> {
    const { compartment: name, maxConcurrentCalls } = await readResize(request);
    const { names } = this.registry;
    if (!names.includes(name))
      throw new HttpError(404, `There is no compartment '${name}'.${didYouMean(name, names)}`);
    const compartment = this.registry.get(name);
    const previous = compartment.status().maxConcurrentCalls;
    compartment.resize({ maxConcurrentCalls });
    return { compartment: name, maxConcurrentCalls, previous };
  }
}

function checkMethod({ method }: IncomingMessage, ...allowed: string[]): void {
  if (!allowed.includes(method!))
    throw new HttpError(405, `Use ${allowed[0]} here.`, { allow: allowed.join(', ') });
}
