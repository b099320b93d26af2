import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isLoopback } from './loopback.js';
import type { AdminSettings } from './options.js';
import { HttpError } from './http-error.js';

/** All digests are equally long, so comparing them does not reveal the token's length. */
const digest = (token: string): Buffer => createHash('sha256').update(token).digest();

/** Decides who may read and who may change. Each check throws an `HttpError`. */
export class Access {
  private readonly tokenDigest: Buffer | undefined;

  constructor({ token }: AdminSettings) {
    this.tokenDigest = token === undefined ? undefined : digest(token);
  }

  get allowsChanges(): boolean {
    return this.tokenDigest !== undefined;
  }

  /** The page holds no data, and has to load before it can ask for the token. */
  checkPage(headers: IncomingHttpHeaders): void {
    if (this.allowsChanges || this.isLocal(headers)) return;
    throw new HttpError(403, 'With no token set, the admin server answers only at localhost or 127.0.0.1.');
  }

  checkRead(headers: IncomingHttpHeaders): void {
    refuseOtherSites(headers);
    // A request that looks local may come from a proxy on this machine.
    if (this.allowsChanges) this.checkToken(headers);
    else this.checkPage(headers);
  }

  checkChange(headers: IncomingHttpHeaders): void {
    refuseOtherSites(headers);
    if (this.allowsChanges) return this.checkToken(headers);
    throw new HttpError(403, 'The admin server is read-only. Set its token option to allow changes.');
  }

  /** A website can point its own name at 127.0.0.1 (DNS rebinding), but the Host header then still has that name. */
  private isLocal({ host = '' }: IncomingHttpHeaders): boolean {
    return isLoopback(host.replace(/:\d+$/, ''));
  }

  private checkToken({ authorization = '' }: IncomingHttpHeaders): void {
    const given = /^Bearer +(.+)$/i.exec(authorization)?.[1];
    if (given !== undefined && timingSafeEqual(digest(given), this.tokenDigest!)) return;
    const message =
      given === undefined
        ? 'Send the admin token in the header "Authorization: Bearer <token>".'
        : 'The token is wrong.';
    throw new HttpError(401, message, { 'www-authenticate': 'Bearer' });
  }
}

/** Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses; elsewhere Origin tells. Other clients send neither. */
function refuseOtherSites({ 'sec-fetch-site': site, origin, host }: IncomingHttpHeaders): void {
  const isOwn =
    site === undefined
      ? origin === undefined || origin.replace(/^https?:\/\//, '') === host
      : site === 'same-origin' || site === 'none';
  if (!isOwn) throw new HttpError(403, 'The admin server does not answer other websites.');
}
