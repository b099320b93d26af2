import { ApolloDriver } from '@nestjs/apollo';
import { GraphQLModule } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import type { Setup } from './nest.js';

/** `setup` gives what `startApp` needs to serve GraphQL. `subscriptions` are the options that add graphql-ws. */
const driverOf = (name: string, driver, platform: Setup['platform'], subscriptions: object) => ({
  name,
  subscriptions,
  setup: (options: object): Setup => ({ platform, imports: [GraphQLModule.forRoot({ driver, ...options })] }),
});

export const APOLLO = driverOf('Apollo', ApolloDriver, 'express', { subscriptions: { 'graphql-ws': true } });
export const DRIVERS = [
  APOLLO,
  driverOf('Mercurius', MercuriusDriver, 'fastify', { subscription: { fullWsTransport: true } }),
];
