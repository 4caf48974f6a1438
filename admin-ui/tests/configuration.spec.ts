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

test('a new channel takes a policy, and what is left alone follows its default', async ({ page, belfry, visit }) => {
  await belfry.put('/v1/settings', { health: { min_calls: 7 } });
  await visit('/channels/_new?type=log');
  await input(page, 'Name').fill('notes');
  await page.getByText(/^Policy/).click();
  await input(page, 'Timeout').fill('3s');
  await input(page, 'Concurrency').fill('9');
  await input(page, 'Concurrency').clear();
  await press(page, 'Add a limit');
  await expect(input(page, 'Fewest calls')).toHaveValue('7');
  await input(page, 'Cooldown').fill('2m');
  expect(await save(page, 'Create')).toBe(201);
  const stored = await belfry.get('/v1/channels/notes');
  expect(stored).toMatchObject({
    timeout: '3s',
    rate_limits: [{ count: 60 }],
    health: { min_calls: 7, cooldown: '2m' },
  });
  expect(stored.inherited.toSorted()).toEqual(['concurrency', 'pool', 'retry']);
});

test('any of many channels can be listed and chosen', async ({ page, belfry, visit }) => {
  const paused = { provider: { type: 'log' }, paused: true };
  const channels = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`catalog-${n + 10}`, paused]));
  await belfry.post('/v1/configuration', { channels });
  await belfry.put('/v1/channels/catalog-6-feed', { provider: { type: 'pull' } });
  await visit('/overview');
  await expect(page.getByRole('row', { name: /Paused/ })).toHaveCount(5);
  await press(page, 'Show more');
  await expect(page.getByRole('row', { name: /Paused/ })).toHaveCount(55);

  await visit('/channels');
  await press(page, 'Show more');
  await expect(page.getByRole('row', { name: /^log .*Healthy/ })).toBeVisible();
  await visit('/channels?q=69');
  await expect(page.getByRole('row')).toHaveText([/^Name/, /^catalog-69.*Paused/]);

  await visit('/apps/default');
  const offered = page.getByRole('listbox').getByRole('option');
  await input(page, 'Status channel').click();
  await expect(offered.last()).toHaveText('Type to find more');
  // Every other name contains this one, and comes before it.
  await input(page, 'Status channel').fill('log');
  await page.getByRole('option', { name: 'log', exact: true }).click();
  await input(page, 'May use').fill('receive:catalog-6');
  await expect(offered).toHaveText(['receive:catalog-6-feed']);
  await offered.click();
  await page.keyboard.press('Escape');
  expect(await save(page)).toBe(200);
  const app = await belfry.get('/v1/apps/default');
  expect(app.status_channel).toBe('log');
  expect(app.targets).toContain('receive:catalog-6-feed');
});

test('removing a subscription leaves the others as they were', async ({ page, belfry, visit }) => {
  const subscriptions = ['first', 'second'].map((name) => ({ name, channel: 'log' }));
  await belfry.put('/v1/topics/orders', { subscriptions });
  await visit('/topics/orders');
  await page.locator('summary', { hasText: 'first' }).click();
  await press(page, 'Remove');
  await expect(page.locator('details')).toHaveText(['second → log']);
  expect(await save(page)).toBe(200);
  expect((await belfry.get('/v1/topics/orders')).subscriptions).toMatchObject(subscriptions.slice(1));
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
