// Real servers for tests and benchmarks. Each `start…` resolves, once the server is ready on a free port
// of 127.0.0.1, to `{ port, url, pid, folder, stop() }`.
export { startKafka } from './kafka.mjs';
export { startMariaDb } from './mariadb.mjs';
export { startMosquitto } from './mosquitto.mjs';
export { startMySql } from './mysql.mjs';
export { startNats } from './nats.mjs';
export { startNginx } from './nginx.mjs';
export { startPostgres } from './postgres.mjs';
export { available, program } from './programs.mjs';
export { startRabbitMq } from './rabbitmq.mjs';
export { startRedis } from './redis.mjs';
