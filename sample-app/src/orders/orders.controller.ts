import { Body, Controller, Get, Param, Post } from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import { OrderRepository, parseNewOrder, type NewOrder, type Order } from './order.js';

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrderRepository) {}

  @Post()
  @Bulkhead({
    name: 'OrderService',
    maxConcurrentCalls: 150,
    maxWaitDuration: '1000ms',
    fallback: 'newOrderBusy',
  })
  create(@Body(parseNewOrder) order: NewOrder): Promise<Order> {
    return this.orders.save(order);
  }

  newOrderBusy(order: NewOrder): object {
    return {
      status: 'busy',
      message: `We cannot take your order of ${order.item} just now. Please try again.`,
    };
  }

  /** Guarded from the module's `endpoints`. */
  @Get(':id')
  find(@Param('id') id: string): Promise<Order> {
    return this.orders.find(id);
  }
}
