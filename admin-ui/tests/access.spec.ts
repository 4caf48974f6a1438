import { choose, expect, expectAccessible, input, PASSWORD, press, save, test } from './support';

test('from the first run to the first delivery', async ({ page, belfry, receiver }) => {
  await page.goto('/');
  await input(page, 'Admin token').fill('not the token');
  await press(page, 'Sign in');
  await expect(page.getByRole('alert')).toContainText('the admin token is wrong');
  await expectAccessible(page);
  await input(page, 'Admin token').fill(belfry.token);
  await page.keyboard.press('Enter');

  await input(page, 'User name').fill('ada');
  await input(page, 'Password').fill(PASSWORD);
  await press(page, 'Create');

  await page.getByRole('link', { name: 'Add a channel' }).click();
  await page.getByRole('link', { name: /^Webhook/ }).click();
  await input(page, 'Name').fill('billing');
  await input(page, 'URL').fill('not a url');
  expect(await save(page, 'Create')).toBe(422);
  await expect(input(page, 'URL')).toHaveAttribute('aria-invalid', 'true');
  await input(page, 'URL').fill(receiver.url);
  await press(page, 'Create');
  await press(page, 'Send a test');
  await expect(page.getByText('Accepted by the provider')).toBeVisible();
  await expect(page.getByText('thank you')).toBeVisible();

  await page.getByRole('link', { name: 'Send', exact: true }).click();
  await choose(page, 'Send through', 'billing');
  await input(page, 'Title').fill("It's paid");
  await input(page, 'Data').fill('{"order": 12345678901234567890123}');
  await expect(page.getByText(/^curl/)).toContainText(`"title": "It'\\''s paid"`);
  await press(page, 'Send');
  await page.getByRole('link', { name: 'Sent' }).click();
  await expect(page.getByRole('dialog')).toContainText('"order": 12345678901234567890123');
  expect(receiver.bodies.at(-1)).toContain('"order":12345678901234567890123');
});

test('a viewer cannot write', async ({ page, belfry }) => {
  await belfry.put('/v1/users/vic', { role: 'viewer', password: PASSWORD });
  const { deliveries } = await belfry.post('/v1/messages?wait=5s', { channel: 'log', body: 'hello' });
  await page.goto('/channels/log');
  await input(page, 'User name').fill('vic');
  await input(page, 'Password').fill(PASSWORD);
  await press(page, 'Sign in');

  await expect(input(page, 'Timeout')).toBeDisabled();
  await expect(page.getByText('Healthy', { exact: true })).toBeVisible();
  await expect(page.getByRole('main').getByRole('button')).toHaveCount(0);
  await expect(page.getByRole('link', { name: /^(Send|Broadcast|Users|Audit log)$/ })).toHaveCount(0);
  await page.goto(`/history?delivery=${deliveries[0].id}`);
  await expect(page.getByRole('dialog')).toContainText('hello');
  await expect(page.getByRole('button', { name: 'Send again' })).toHaveCount(0);

  const { signed_in } = await (await page.request.get('/v1/session')).json();
  const headers = { 'x-csrf-token': signed_in.csrf_token };
  const refusal = await page.request.put('/v1/channels/log', { headers, data: { provider: { type: 'log' } } });
  expect(await refusal.json()).toMatchObject({ status: 403, detail: 'this needs the role admin' });

  await page.keyboard.press('Escape');
  await press(page, 'vic');
  await page.getByRole('menuitem', { name: 'Sign out' }).click();
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
});

test('a user who is limited to an app sees only that, and changes their password', async ({ page, belfry }) => {
  await belfry.put('/v1/apps/shop', {});
  await belfry.put('/v1/users/sam', { role: 'operator', apps: ['shop'], password: PASSWORD });
  await belfry.post('/v1/messages', { channel: 'log', body: 'of another app' });
  await page.request.post('/v1/session', { data: { user: 'sam', password: PASSWORD } });
  await page.goto('/');
  await expect(page.getByText('Nothing has been sent yet')).toBeVisible();
  await expect(page.getByRole('link', { name: 'Overview' })).toHaveCount(0);

  await press(page, 'sam');
  await page.getByRole('menuitem', { name: 'Change password' }).click();
  await input(page, 'Current password').fill(PASSWORD);
  await input(page, 'New password').fill('battery staple');
  expect(await save(page, 'Change password')).toBe(200);
  await press(page, 'Language');
  await page.getByRole('menuitem', { name: '简体中文' }).click();
  await expect(page.getByRole('heading', { name: '历史记录' })).toBeVisible();
});

test('a session that has ended leads back to signing in', async ({ page, visit }) => {
  await visit('/routes');
  await expect(page.getByText('No routes yet')).toBeVisible();
  await page.context().clearCookies();
  await page.getByRole('link', { name: 'Topics' }).click();
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
});

test('a key is shown once, and works until it is revoked', async ({ page, visit, request }) => {
  await visit('/apps/default');
  await press(page, 'New key');
  await input(page, 'What it is for').fill('checkout');
  await press(page, 'Create');
  const headers = { authorization: `Bearer ${await page.getByText(/^bfk_/).textContent()}` };
  const status = async () => (await request.get('/v1/deliveries', { headers })).status();
  expect(await status()).toBe(200);

  await press(page, 'Close');
  await press(page, 'Revoke');
  await press(page.getByRole('dialog', { name: 'Revoke checkout?' }), 'Revoke');
  await expect(page.getByText('No keys yet')).toBeVisible();
  expect(await status()).toBe(401);
});
