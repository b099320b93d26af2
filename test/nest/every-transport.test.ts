import { intercepted } from './transports/intercepted.js';
import { WIRES } from './transports/wires.js';

WIRES.forEach(intercepted);
