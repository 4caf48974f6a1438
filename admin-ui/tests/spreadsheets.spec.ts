import type { Page } from '@playwright/test';
import { choose, expect, expectAccessible, input, press, test } from './support';

const upload = (page: Page, buffer: Buffer) =>
  page.locator('input[type=file]').setInputFiles({ name: 'people.csv', mimeType: 'text/csv', buffer });

test('a broadcast from a GBK file is previewed, then sent once to each', async ({ page, belfry, receiver, visit }) => {
  await belfry.put('/v1/channels/billing', { provider: { type: 'webhook', url: receiver.url } });
  await belfry.put('/v1/templates/hello', { body: 'Hello {{ name }}' });
  await visit('/broadcast');
  // The bytes C0 EE are 李 in GBK.
  await upload(page, Buffer.from('Account,Name\r\n001,\xc0\xee\r\n002,Bo\r\n001,Again\r\n,Nobody\r\n', 'latin1'));
  await expect(page.getByRole('alert')).toContainText('encoding');
  await input(page, 'Encoding').selectOption('GBK');
  await input(page, 'Recipient column').selectOption('account');
  await choose(page, 'Send through', 'billing');
  await choose(page, 'Template', 'hello');
  await press(page, 'Preview');
  await expect(page.getByRole('main')).toContainText('To be done2Left out1Repeated recipients1');
  await expect(page.getByRole('cell', { name: 'row 5' })).toBeVisible();
  await expect(page.getByText('Hello 李').first()).toBeVisible();
  await expectAccessible(page);
  expect(receiver.bodies).toEqual([]);

  await press(page, 'Start the broadcast');
  const received = () => receiver.bodies.map((body) => JSON.parse(body)).map(({ to, body }) => `${to} ${body}`);
  await expect.poll(() => received().sort()).toEqual(['001 Hello 李', '002 Hello Bo']);
});

test('contacts are imported, found by address, and erased', async ({ page, visit }) => {
  await visit('/contacts');
  await page.getByRole('link', { name: 'Import' }).click();
  await upload(page, Buffer.from('id,email,desk\nli,li@example.com,4\nbo,bo@example.org,7\n'));
  await input(page, 'Column of names').selectOption('id');
  await press(page, 'Preview');
  await expect(page.getByText('These columns are not imported: desk')).toBeVisible();
  await expectAccessible(page);
  await press(page, 'Import contacts');
  await expect(page.getByText('2 / 2')).toBeVisible();

  await page.getByRole('link', { name: 'Contacts' }).click();
  await page.getByRole('searchbox').fill('example.org');
  await expect(page.getByRole('row')).toHaveText([/^Name/, /^bo/]);
  await page.getByRole('link', { name: 'bo', exact: true }).click();
  await press(page, 'Erase');
  await press(page, 'Erase a person');
  await expect(page.getByRole('heading', { name: 'Erase', exact: true })).toBeVisible();
  await expect(page.getByText('Finished')).toBeVisible();
  await page.getByRole('link', { name: 'Contacts' }).click();
  await expect(page.getByRole('row')).toHaveText([/^Name/, /^li/]);
});
