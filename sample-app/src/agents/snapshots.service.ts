import { basename } from 'node:path';
import { Injectable } from '@nestjs/common';
import { FileArtifactStore, type AgentSnapshot } from 'nestjs-bulkhead/context';

/** A scope that no agent has, so that no model can read them. */
const OWNER = { scope: 'snapshots' };

/** Keeps suspended agents outside the process. A real service would use a row of its database. */
@Injectable()
export class Snapshots {
  private readonly store = new FileArtifactStore({
    directory: process.env.ARTIFACTS_DIRECTORY,
    maxAge: '1h',
  });

  async save(snapshot: AgentSnapshot): Promise<string> {
    return basename(await this.store.save(JSON.stringify(snapshot), OWNER));
  }

  async load(id: string): Promise<AgentSnapshot | undefined> {
    let json = '';
    for await (const piece of (await this.store.open(id, OWNER)) ?? []) json += piece;
    return json ? (JSON.parse(json) as AgentSnapshot) : undefined;
  }
}
