import { Global, Module, type Provider } from '@nestjs/common';
import { config } from '../config.js';
import { startStandIns, type Dependencies } from './stand-ins.js';
import { Upstream } from './upstream.js';

export const ORDER_STORE = Symbol('order store');
export const PARTNERS = Symbol('partner gateway');
export const BILLING = Symbol('billing service');
export const DEPENDENCIES = Symbol('dependencies');

const connect = (
  provide: symbol,
  url: keyof Dependencies & `${string}Url`,
  connections: number,
): Provider => ({
  provide,
  useFactory: (dependencies: Dependencies) => new Upstream(dependencies[url], connections),
  inject: [DEPENDENCIES],
});

@Global()
@Module({
  providers: [
    {
      provide: DEPENDENCIES,
      useFactory: () => config.dependencies ?? startStandIns(config.paymentLatencyMs),
    },
    connect(ORDER_STORE, 'orderStoreUrl', 200),
    connect(PARTNERS, 'partnersUrl', 75),
    connect(BILLING, 'billingUrl', 100),
  ],
  exports: [DEPENDENCIES, ORDER_STORE, PARTNERS, BILLING],
})
export class UpstreamsModule {}
