export { fromResilience4j, type Resilience4jOptions } from './from-resilience4j.js';
export type { Resilience4jResult } from './translate.js';
