import { choose, expect, input, press, save, test } from './support';

test('an edit keeps secrets and defaults, and overwrites nobody', async ({ page, belfry, receiver, visit }) => {
  const provider = { type: 'webhook', url: receiver.url, headers: { 'x-key': 'a secret' } };
  await belfry.put('/v1/channels/billing', { provider, concurrency: 7 });
  await visit('/channels/billing');
  await press(page, 'Use the default');
  await input(page, 'Timeout').fill('3s');
  expect(await save(page)).toBe(200);
  const stored = await belfry.get('/v1/channels/billing');
  expect(stored).toMatchObject({ timeout: '3s', provider: { headers: { 'x-key': '********' } } });
  expect(stored.inherited.toSorted()).toEqual(['concurrency', 'health', 'pool', 'rate_limits', 'retry']);

  await input(page, 'Timeout').fill('4s');
  await belfry.put('/v1/channels/billing', { provider, timeout: '9s' });
  expect(await save(page)).toBe(412);
  await expect(page.getByText(/changed elsewhere/)).toBeVisible();
  page.once('dialog', (question) => question.dismiss());
  await page.getByRole('link', { name: 'Routes' }).click();
  await press(page, 'Discard changes');
  await expect(input(page, 'Timeout')).toHaveValue('9s');

  await press(page, 'Delete');
  await press(page.getByRole('dialog'), 'Delete');
  await expect(page.getByRole('row')).toHaveText([/^Name/, /^log/]);
});

test('a template is previewed as it is typed, and an old revision comes back', async ({ page, belfry, visit }) => {
  await belfry.put('/v1/templates/welcome', { body: 'First words' });
  await visit('/templates/welcome');
  const preview = page.locator('section', { has: page.getByRole('heading', { name: 'Preview' }) });
  await input(page, 'Format').selectOption('Markdown');
  await input(page, 'Body').fill('Hi **{{ name }}**');
  await input(page, 'As sent by').selectOption('Slack webhook');
  await expect(preview).toContainText('Hi *Ada*');

  await press(page, 'Add a variant');
  await input(page.locator('details'), 'Locale').fill('zh');
  await input(page.locator('details'), 'Body').fill('你好 {{ name');
  expect(await save(page)).toBe(422);
  await expect(input(page.locator('details'), 'Body')).toHaveAccessibleDescription(/line 1/);
  await input(page.locator('details'), 'Body').fill('你好 {{ name }}');
  await input(preview, 'Locale').fill('zh-CN');
  await expect(preview).toContainText('你好 Ada');
  expect(await save(page)).toBe(200);

  await page.getByRole('button', { name: 'Open' }).nth(1).click();
  await expect(input(page, 'Body')).toHaveValue('First words');
});

test('a topic shows what a sample matches, and replays to a new subscription', async ({
  page,
  belfry,
  receiver,
  visit,
}) => {
  await belfry.put('/v1/channels/billing', { provider: { type: 'webhook', url: receiver.url } });
  await belfry.put('/v1/topics/orders', {});
  for (const total of [50, 500]) await belfry.post('/v1/messages', { topic: 'orders', data: { total } });
  await visit('/topics/orders');
  await press(page, 'Add a subscription');
  await input(page, 'Name').fill('large');
  await choose(page, 'Send through', 'billing');
  await input(page, 'Filter').fill('{"data": {"total": [{"numeric": [">", 100]}, -9007199254740993]}}');
  await expect(page.getByText('Matches 0 of 1')).toBeVisible();
  await input(page, 'Data').fill('{"total": 250}');
  await expect(page.getByText('Matches 1 of 1')).toBeVisible();
  expect(await save(page)).toBe(200);
  await page.reload();
  await page.locator('summary', { hasText: 'large' }).click();
  await expect(input(page, 'Filter')).toHaveValue(/-9007199254740993/);

  await press(page, 'Replay messages');
  await press(page.getByRole('dialog'), 'Preview');
  await press(page.getByRole('dialog'), 'Replay messages');
  await expect.poll(() => receiver.bodies.map((body) => JSON.parse(body).data)).toEqual([{ total: 500 }]);
});
