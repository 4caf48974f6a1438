// Times every page, from the start of its navigation to the frame that shows all of its content.

import { type Browser, type Page, test } from '@playwright/test';
import { startBelfry } from '../tests/support/belfry';
import { startReceiver } from '../tests/support/receiver';
import { fill } from './fill';

const USUAL_COUNT = 100;
const RUNS = 5;

const ROW = 'tbody tr';
const FORM = 'form input';

/** `content` is a selector that matches once the page is there. */
type View = [name: string, path: string, content: string];

const views = ({ job, delivery }: Awaited<ReturnType<typeof fill>>): View[] => [
  ['Overview', '/overview', 'section canvas'],
  ['History', '/history', ROW],
  ['A delivery', `/history?delivery=${delivery}`, '[role=dialog] pre'],
  ['Dead letters', '/dead-letters', ROW],
  ['Jobs', '/jobs', ROW],
  ['A job', `/jobs/${job}`, ROW],
  ['Send', '/send', FORM],
  ['Broadcast', '/broadcast', FORM],
  ['Channels', '/channels', 'tbody td:nth-child(3) span'],
  ['New channel', '/channels/_new', '.choice-card'],
  ['A channel', '/channels/channel-0', FORM],
  ['Routes', '/routes', ROW],
  ['A route', '/routes/route-0', FORM],
  ['Topics', '/topics', ROW],
  ['A topic', '/topics/topic-0', 'section [role=status]'],
  ['Templates', '/templates', ROW],
  ['A template', '/templates/template-0', 'section pre'],
  ['Contacts', '/contacts', ROW],
  ['A contact', '/contacts/contact-0', FORM],
  ['Import contacts', '/contacts/_import', FORM],
  ['Categories', '/categories', ROW],
  ['A category', '/categories/category-0', FORM],
  ['Apps', '/apps', ROW],
  ['An app and its keys', '/apps/app-0', ROW],
  ['Users', '/users', ROW],
  ['A user', '/users/user-0', FORM],
  ['Audit log', '/audit', ROW],
  ['Settings', '/settings', FORM],
];

/** Runs in the page. The selector comes in the address's fragment, which the UI does not read. */
function watchForContent() {
  const content = decodeURIComponent(location.hash.slice(1));
  if (!content) return;
  const shownAt = new Promise<number>((shown, failed) => {
    const check = () => {
      const problem = document.querySelector('[role=alert]');
      if (problem) failed(new Error(`${location.pathname}: ${problem.textContent}`));
      else if (!document.querySelector(content) || document.querySelector('[aria-busy]')) requestAnimationFrame(check);
      // A task that is queued from a frame's callback runs once that frame is drawn.
      else setTimeout(() => shown(performance.now()));
    };
    requestAnimationFrame(check);
    setTimeout(() => failed(new Error(`${location.pathname} never showed ${content}`)), 15_000);
  });
  Object.assign(window, { shownAt });
}

async function openTab(browser: Browser, baseURL: string) {
  const tab = await browser.newPage({ baseURL });
  await tab.addInitScript(watchForContent);
  return tab;
}

async function load(tab: Page, path: string, content: string) {
  await tab.goto(`${path}#${encodeURIComponent(content)}`, { waitUntil: 'commit' });
  return tab.evaluate<number>('shownAt');
}

/** Each view's median, in milliseconds, on a node that has `count` of each definition. */
async function measure(browser: Browser, count: number) {
  const samples = new Map<string, number[]>();
  const note = (name: string, millis: number) => samples.set(name, [...(samples.get(name) ?? []), millis]);
  const receiver = Object.assign(await startReceiver(), { status: 400 });
  const belfry = await startBelfry();
  try {
    const made = await fill(belfry, count, receiver.url);
    const tab = await openTab(browser, belfry.url);
    await tab.request.post('/v1/session', { data: { token: belfry.token } });
    for (let run = 0; run < RUNS; run++) {
      const stranger = await openTab(browser, belfry.url);
      note('Sign in, nothing cached', await load(stranger, '/', FORM));
      await stranger.close();
      for (const [name, path, content] of views(made)) note(name, await load(tab, path, content));
    }
    await tab.close();
  } finally {
    await belfry.stop();
    receiver.stop();
  }
  const median = (all: number[]) => Math.round(all.toSorted((a, b) => a - b)[RUNS >> 1] ?? Number.NaN);
  return new Map([...samples].map(([name, all]) => [name, median(all)]));
}

test('time every page', async ({ browser }) => {
  const usual = await measure(browser, USUAL_COUNT);
  const tenTimes = await measure(browser, 10 * USUAL_COUNT);
  const rows = [...usual].map(([name, millis]) => `| ${name} | ${millis} | ${tenTimes.get(name)} |`);
  console.log(['| Page | Usual, ms | Ten times, ms |', '|---|--:|--:|', ...rows].join('\n'));
});
