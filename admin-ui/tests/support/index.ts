import AxeBuilder from '@axe-core/playwright';
import { test as base, expect, type Locator, type Page } from '@playwright/test';
import { type Belfry, startBelfry } from './belfry';
import { type Receiver, startReceiver } from './receiver';

export { expect };

export const PASSWORD = 'correct horse';

interface Fixtures {
  belfry: Belfry;
  receiver: Receiver;
  /** Opens `path`, signed in with the admin token. */
  visit(path: string): Promise<void>;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  belfry: async ({}, use) => {
    const belfry = await startBelfry();
    await use(belfry);
    await belfry.stop();
  },
  // biome-ignore lint/correctness/noEmptyPattern: as above
  receiver: async ({}, use) => {
    const receiver = await startReceiver();
    await use(receiver);
    receiver.stop();
  },
  baseURL: ({ belfry }, use) => use(belfry.url),
  // Every test also shows that no script fails, and that the security policy has nothing to refuse.
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
    await use(page);
    expect(faults).toEqual([]);
  },
  visit: async ({ page, belfry }, use) => {
    await belfry.put('/v1/users/ada', { role: 'admin', password: PASSWORD });
    await page.request.post('/v1/session', { data: { token: belfry.token } });
    await use(async (path) => void (await page.goto(path)));
  },
});

export const press = (scope: Page | Locator, name: string) => scope.getByRole('button', { name, exact: true }).click();

export const input = (scope: Page | Locator, label: string) =>
  scope.getByLabel(new RegExp(`^${label}( \\*)?$`)).and(scope.locator('input, textarea, select'));

export async function choose(page: Page, label: string, option: string) {
  await input(page, label).click();
  await page.getByRole('option', { name: option, exact: true }).click();
}

export async function save(page: Page, button = 'Save') {
  const saved = page.waitForResponse((response) => response.request().method() === 'PUT');
  await press(page, button);
  return (await saved).status();
}

export async function expectAccessible(page: Page) {
  // A sandboxed frame runs no script, so axe cannot enter it.
  const { violations } = await new AxeBuilder({ page })
    .setLegacyMode()
    .options({ iframes: false, resultTypes: ['violations'] })
    .analyze();
  const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  expect
    .soft(
      serious.flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`)),
      page.url(),
    )
    .toEqual([]);
}
