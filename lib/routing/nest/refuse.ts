import { HttpException, type ExecutionContext } from '@nestjs/common';

/** Throws the error in the form that its transport passes on. Nest hides any other as an internal error. */
export async function refuse(context: ExecutionContext, error: unknown): Promise<never> {
  if (!(error instanceof HttpException)) throw error;
  const reply = { status: 'error', message: error.message, statusCode: error.getStatus() };
  switch (context.getType()) {
    case 'rpc':
      throw new (await import('@nestjs/microservices')).RpcException(reply);
    case 'ws':
      throw new (await import('@nestjs/websockets')).WsException(reply);
    default:
      throw error;
  }
}
