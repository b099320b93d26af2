import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { basename, delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const postgresVersions = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];

/**
 * The programs that tests use: the executable, its Debian and conda-forge packages, and the folders
 * outside PATH where Debian puts it. `isNot` is another program that may go by its name.
 */
export const PROGRAMS = {
  redis: { file: 'redis-server', debian: 'redis-server', conda: 'redis-server' },
  // Debian 12 has no Valkey.
  valkey: { file: 'valkey-server', conda: 'valkey-server' },
  nats: { file: 'nats-server', debian: 'nats-server', folders: ['/usr/sbin'] },
  rabbitmq: {
    file: 'rabbitmq-server',
    debian: 'rabbitmq-server',
    conda: 'rabbitmq-server',
    folders: ['/usr/lib/rabbitmq/bin'],
  },
  mosquitto: { file: 'mosquitto', debian: 'mosquitto', folders: ['/usr/sbin'] },
  kcat: { file: 'kcat', debian: 'kcat' },
  postgres: {
    file: 'postgres',
    debian: 'postgresql',
    conda: 'postgresql',
    folders: postgresVersions.map((version) => `/usr/lib/postgresql/${version}/bin`),
  },
  mariadb: { file: 'mariadbd', debian: 'mariadb-server-core mariadb-client-core', folders: ['/usr/sbin'] },
  // Debian has no MySQL, and its mysqld is a link to MariaDB.
  mysql: { file: 'mysqld', conda: 'mysql-server', isNot: 'mariadbd' },
  nginx: { file: 'nginx', debian: 'nginx', conda: 'nginx', folders: ['/usr/sbin'] },
  promtool: { file: 'promtool', debian: 'prometheus' },
  chromium: { file: 'chromium', debian: 'chromium' },
};

/** The git-ignored folder into which `npm test` fetches a program from conda-forge. */
export function condaPrefix(name) {
  return fileURLToPath(new URL(`../../../.servers/${PROGRAMS[name].conda}`, import.meta.url));
}

function find(name) {
  if (!Object.hasOwn(PROGRAMS, name)) {
    throw new Error(`${name} is not a known program. Use one of: ${Object.keys(PROGRAMS).join(', ')}.`);
  }
  const { file, conda, folders = [], isNot } = PROGRAMS[name];
  // Debian's folders come first: its rabbitmq-server on PATH is a wrapper that insists on the system account.
  return [...folders, ...process.env.PATH.split(delimiter), ...(conda ? [`${condaPrefix(name)}/bin`] : [])]
    .map((folder) => join(folder, file))
    .find((path) => existsSync(path) && basename(realpathSync(path)) !== isNot);
}

/** Whether the program is installed, for `describe.skipIf(!available('redis'))`. */
export function available(name) {
  return find(name) !== undefined;
}

/** The commands that install the program. */
export function installHint(name) {
  const { debian, conda } = PROGRAMS[name];
  const apt = debian && `sudo apt-get install ${debian}`;
  const micromamba = conda && `micromamba create -p .servers/${conda} -c conda-forge ${conda}`;
  return apt && micromamba ? `${apt} (or: ${micromamba})` : (apt ?? micromamba);
}

/** The path of the program's executable. Throws, with the install command, when it is missing. */
export function program(name) {
  const path = find(name);
  if (!path) throw new Error(`${name} is not installed. Install it with: ${installHint(name)}`);
  return path;
}

/** The path of a tool that is installed beside the program, such as PostgreSQL's initdb. */
export function toolOf(name, file) {
  return join(dirname(realpathSync(program(name))), file);
}
