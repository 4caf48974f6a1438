import type { Page } from '@playwright/test';
import { expect, expectAccessible, test } from './support';
import type { Belfry } from './support/belfry';

const LISTS = ['overview', 'history', 'dead-letters', 'jobs', 'channels', 'templates', 'contacts', 'apps', 'audit'];
const FORMS = [
  'send',
  'channels/_new',
  'channels/_new?type=apns',
  'channels/billing',
  'routes/both',
  'topics/orders',
  'templates/hello',
  'contacts/li',
  'categories/news',
  'apps/default',
  'users/ada',
  'settings',
];

async function fill(belfry: Belfry, url: string) {
  await belfry.put('/v1/channels/billing', {
    provider: { type: 'webhook', url },
    rate_limits: [{ count: 50, per: '1s' }],
  });
  await belfry.put('/v1/routes/both', { channels: [{ channel: 'billing' }, { channel: 'log' }] });
  await belfry.put('/v1/topics/orders', { subscriptions: [{ name: 'all', route: 'both' }] });
  await belfry.put('/v1/templates/hello', { body: 'Hello {{ name }}', variants: [{ locale: 'zh', body: '你好' }] });
  await belfry.put('/v1/categories/news', { caps: [{ count: 3, per: '1d' }], digest: { window: '1h' } });
  await belfry.put('/v1/contacts/li', { addresses: { email: 'li@example.com' }, opt_out: ['news'] });
  await belfry.post('/v1/messages?wait=5s', { channel: 'billing', title: 'Order 42 is paid' });
  await belfry.post('/v1/jobs?wait=5s', { kind: 'cancel', filter: {} });
}

async function expectSound(page: Page) {
  await expect(page.getByRole('heading', { level: 1 })).toBeVisible();
  await expect(page.locator('[aria-busy=true]')).toHaveCount(0);
  for (const folded of await page.locator('summary').all()) await folded.press('Enter');
  await expect(page.getByRole('alert')).toHaveCount(0);
  expect.soft(await page.evaluate('document.documentElement.scrollWidth - innerWidth'), page.url()).toBe(0);
  await expectAccessible(page);
}

const looks = {
  'in English and light': { colorScheme: 'light' },
  'in Chinese and dark, on a phone': { colorScheme: 'dark', locale: 'zh-CN', viewport: { width: 375, height: 740 } },
} as const;

for (const [name, look] of Object.entries(looks)) {
  test.describe(name, () => {
    test.use(look);
    test('pages fit the screen and have no serious accessibility fault', async ({ page, belfry, receiver, visit }) => {
      test.slow();
      receiver.status = 400;
      await fill(belfry, receiver.url);
      for (const path of [...LISTS, ...FORMS]) {
        await visit(`/${path}`);
        await expectSound(page);
      }
      await expect(page.getByRole('heading', { level: 1 })).toHaveText('locale' in look ? '设置' : 'Settings');
    });
  });
}

test('a chart gives the values under the pointer', async ({ page, visit }) => {
  await visit('/overview');
  const traffic = page.locator('section', { hasText: 'Traffic per' });
  await traffic.locator('.u-over').hover();
  await expect(traffic).toContainText(/\d\d:\d\d:\d\d.*Accepted 0.*Sent 0/);
});

test('the first page takes under 400 kB, all from the server itself', async ({ page, belfry, visit }) => {
  await visit('/');
  await expect(page.getByRole('heading', { name: 'Latency' })).toBeVisible();
  const loaded = await page.evaluate(() =>
    performance.getEntries().flatMap((entry) => (entry instanceof PerformanceResourceTiming ? entry.toJSON() : [])),
  );
  const bytes = loaded.reduce((sum, { encodedBodySize }) => sum + encodedBodySize, 0);
  console.log(`The overview, with its charts, took ${Math.round(bytes / 1000)} kB.`);
  expect(bytes).toBeGreaterThan(50_000);
  expect(bytes).toBeLessThan(400_000);
  expect(loaded.filter(({ name }) => !name.startsWith(belfry.url))).toEqual([]);
});
