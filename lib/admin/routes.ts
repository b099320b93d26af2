import type { IncomingMessage } from 'node:http';
import { hostname } from 'node:os';
import type { BulkheadRegistry } from '../core/registry.js';
import { Access } from './access.js';
import { clear, override, pause, resize, resume } from './changes.js';
import { asJson, PAGE, type Content } from './content.js';
import { viewFleet } from './fleet-view.js';
import { HttpError } from './http-error.js';
import type { AdminSettings } from './options.js';
import { readJson } from './request-body.js';

const CHANGES = new Map([
  ['/resize', resize],
  ['/override', override],
  ['/clear', clear],
  ['/pause', pause],
  ['/resume', resume],
]);

/** What each path of the admin server answers. */
export class Routes {
  private readonly access: Access;

  constructor(
    private readonly registry: BulkheadRegistry,
    private readonly settings: AdminSettings,
  ) {
    this.access = new Access(settings);
  }

  /** Throws for a request that is not allowed or not understood. */
  async answer(request: IncomingMessage): Promise<Content> {
    const { registry, access } = this;
    const [path, query] = request.url!.split('?', 2) as [string, string?];
    const change = CHANGES.get(path);
    if (change !== undefined) {
      checkMethod(request, 'POST');
      access.checkChange(request.headers);
      return asJson(await change(registry, await readJson(request)));
    }
    if (path === '/status' || path === '/fleet') {
      checkMethod(request, 'GET', 'HEAD');
      access.checkRead(request.headers);
      const picked = new URLSearchParams(query).get('process');
      const status = path === '/fleet' ? await viewFleet(registry, picked) : this.ownStatus();
      return asJson({ ...status, readOnly: !access.allowsChanges, context: this.settings.context?.status() });
    }
    const file = PAGE.get(path);
    if (file === undefined) {
      throw new HttpError(
        404,
        'The admin server has GET /, /status and /fleet, and POST /resize, /override, /clear, /pause and /resume.',
      );
    }
    checkMethod(request, 'GET', 'HEAD');
    access.checkPage(request.headers);
    return file;
  }

  private ownStatus(): object {
    return {
      process: { hostname: hostname(), pid: process.pid },
      eventLoop: this.registry.eventLoopStatus(),
      compartments: this.registry.fleet.reporter.compartmentsInFull(),
    };
  }
}

function checkMethod({ method }: IncomingMessage, ...allowed: string[]): void {
  if (!allowed.includes(method!))
    throw new HttpError(405, `Use ${allowed[0]} here.`, { allow: allowed.join(', ') });
}
