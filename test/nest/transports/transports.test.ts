// One file, so that Nest's packages are loaded and the brokers are started only once.
import { applications } from './applications.js';
import { behaviour } from './behaviour.js';
import { events } from './events.js';
import { graphqlSubscriptions } from './graphql-subscriptions.js';
import { grpcStreams } from './grpc-streams.js';
import { intercepted } from './intercepted.js';
import { kafkaEvents } from './kafka.js';
import { rabbitmqEvents } from './rabbitmq.js';
import { WIRES } from './wires.js';

applications();
grpcStreams();
graphqlSubscriptions();
WIRES.forEach(behaviour);
WIRES.forEach(intercepted);
events();
rabbitmqEvents();
kafkaEvents();
