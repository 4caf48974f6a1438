import { expect, PASSWORD } from '../tests/support';
import type { Belfry } from '../tests/support/belfry';

const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, n) => make(n));

const named = (prefix: string, count: number, make: (index: number) => object) =>
  Object.fromEntries(times(count, (n) => [`${prefix}-${n}`, make(n)]));

/** The first of each kind, which the benchmark opens, is also as large as `count` makes it. */
function configuration(count: number, rejectingUrl: string) {
  const channel = (n: number) => `channel-${n % count}`;
  const parts = (n: number, most: number) => (n === 0 ? most : 3);
  return {
    channels: named('channel', count, (n) => ({
      provider: n % 10 === 0 ? { type: 'webhook', url: rejectingUrl } : { type: 'log' },
      paused: n % 20 === 5,
    })),
    routes: named('route', count, (n) => ({
      channels: times(parts(n, count / 50), (m) => ({ channel: channel(n + m) })),
    })),
    topics: named('topic', count, (n) => ({
      subscriptions: times(parts(n, count), (m) => ({
        name: `subscription-${m}`,
        channel: channel(n + m),
        filter: m % 2 ? { type: [`order.${m}`] } : undefined,
      })),
    })),
    templates: named('template', count, (n) => ({
      title: 'Hello, {{ name }}',
      body: 'Your order is **on its way**, {{ name }}. '.repeat(10),
      format: 'markdown',
      variants: times(parts(n, count / 10), (m) => ({ channel: channel(m), body: 'On its way, {{ name }}.' })),
    })),
    categories: named('category', count, () => ({ caps: [{ count: 3, per: '1d' }] })),
    apps: named('app', count, (n) => ({ targets: times(parts(n, count / 10), (m) => `channel:${channel(n + m)}`) })),
    users: named('user', count / 10, (n) => ({ role: 'operator', apps: [`app-${n}`], password: PASSWORD })),
  };
}

/** Makes `count` of each definition, a tenth as many users, keys and jobs, and 100 times as many contacts and deliveries. */
export async function fill(belfry: Belfry, count: number, rejectingUrl: string) {
  await belfry.post('/v1/configuration', configuration(count, rejectingUrl));
  for (let n = 0; n < count / 10; n++) {
    await belfry.post('/v1/apps/app-0/keys', { label: `key ${n}` });
    await belfry.post('/v1/jobs', { kind: 'cancel', filter: { app: `app-${n}` } });
  }

  const rows = times(100 * count, (n) => `contact-${n},${n % 100 === 99 ? 'no address' : `person${n}@example.com`}`);
  const upload = await belfry.post('/v1/uploads', `id,email\n${rows.join('\n')}`);
  const job = await belfry.post('/v1/jobs', { kind: 'import', upload: upload.id, contact_column: 'id' });

  for (let sent = 0; sent < 100 * count; sent += 1000) {
    const messages = times(1000, (n) => ({
      channel: `channel-${n % count}`,
      title: `Order ${sent + n} is paid`,
      data: { order: sent + n },
    }));
    await belfry.post('/v1/messages/batch', { messages });
  }

  const isBusy = async () => {
    const statuses: { paused: boolean; pending: number }[] = (await belfry.get('/v1/channel-statuses?limit=1000'))
      .items;
    const { status } = await belfry.get(`/v1/jobs/${job.id}`);
    return status !== 'done' || statuses.some(({ paused, pending }) => !paused && pending > 0);
  };
  await expect.poll(isBusy, { timeout: 120_000, intervals: [250] }).toBe(false);
  const dead = await belfry.get('/v1/deliveries?status=dead&limit=1');
  return { job: job.id as string, delivery: dead.items[0].id as string };
}
