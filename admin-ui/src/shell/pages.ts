import {
  Activity,
  FileText,
  History,
  KeyRound,
  ListChecks,
  type LucideIcon,
  MailX,
  Megaphone,
  Plug,
  Radio,
  ScrollText,
  Send,
  Settings,
  ShieldCheck,
  Split,
  Tags,
  Users,
} from 'lucide-react';
import { type ComponentType, lazy } from 'react';
import type { titles } from '@/i18n/common';
import { type Ability, useAbilities } from '@/session/session';
import { t } from './words';

function page(
  id: keyof typeof titles,
  Icon: LucideIcon,
  load: () => Promise<{ default: ComponentType }>,
  needs?: Ability,
) {
  return { id, Icon, Content: lazy(load), needs };
}

const groups = {
  [t.monitor]: [
    page('overview', Activity, () => import('@/pages/overview/Overview'), 'seeAll'),
    page('history', History, () => import('@/pages/history/History')),
    page('dead-letters', MailX, () => import('@/pages/history/DeadLetters')),
    page('jobs', ListChecks, () => import('@/pages/jobs/Jobs')),
  ],
  [t.compose]: [
    page('send', Send, () => import('@/pages/send/Send'), 'operate'),
    page('broadcast', Megaphone, () => import('@/pages/send/Broadcast'), 'operate'),
  ],
  [t.configure]: [
    page('channels', Plug, () => import('@/pages/channels/Channels')),
    page('routes', Split, () => import('@/pages/routes/Routes')),
    page('topics', Radio, () => import('@/pages/topics/Topics')),
    page('templates', FileText, () => import('@/pages/templates/Templates')),
  ],
  [t.audience]: [
    page('contacts', Users, () => import('@/pages/contacts/Contacts')),
    page('categories', Tags, () => import('@/pages/contacts/Categories')),
  ],
  [t.manage]: [
    page('apps', KeyRound, () => import('@/pages/access/Apps')),
    page('users', ShieldCheck, () => import('@/pages/access/Users'), 'configure'),
    page('audit', ScrollText, () => import('@/pages/access/Audit'), 'configure'),
    page('settings', Settings, () => import('@/pages/settings/Settings')),
  ],
};

/** The pages that are open to whoever is signed in, as the menu groups them. */
export function usePageGroups() {
  const can = useAbilities();
  return Object.entries(groups)
    .map(([label, pages]) => ({ label, pages: pages.filter(({ needs }) => !needs || can[needs]) }))
    .filter(({ pages }) => pages.length > 0);
}
