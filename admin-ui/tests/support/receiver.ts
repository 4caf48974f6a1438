import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export type Receiver = Awaited<ReturnType<typeof startReceiver>>;

/** A webhook endpoint that answers with `status`, and keeps the bodies that it accepted. */
export async function startReceiver() {
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (receiver.status === 200) receiver.bodies.push(body);
    response.writeHead(receiver.status).end(receiver.status === 200 ? 'thank you' : 'out of order');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const receiver = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook`,
    status: 200,
    bodies: [] as string[],
    stop: () => server.close().closeAllConnections(),
  };
  return receiver;
}
