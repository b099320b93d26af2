import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Transport } from '@nestjs/microservices';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { AppModule } from './app.module.js';
import { config } from './config.js';

const app = await NestFactory.create<NestFastifyApplication>(AppModule, new FastifyAdapter());
app.connectMicroservice({
  transport: Transport.TCP,
  options: { host: '127.0.0.1', port: config.messagePort },
});
app.enableShutdownHooks();
await app.init();
await app.startAllMicroservices();
// A flood brings new connections faster than Node accepts them, and past the default 511 the kernel drops them.
await app.listen({ port: config.port, host: '127.0.0.1', backlog: 4096 });
new Logger('Shop').log(`Listening on ${await app.getUrl()}, with bulkheads ${config.bulkheads}`);
