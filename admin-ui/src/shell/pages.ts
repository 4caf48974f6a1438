import {
  Activity,
  FileText,
  HistoryIcon,
  KeyRound,
  ListChecks,
  type LucideIcon,
  MailX,
  Megaphone,
  Plug,
  Radio,
  ScrollText,
  SendIcon,
  SettingsIcon,
  ShieldCheck,
  Split,
  Tags,
  UsersIcon,
} from 'lucide-react';
import type { ComponentType } from 'react';
import type { titles } from '@/i18n/common';
import { Apps } from '@/pages/access/Apps';
import { Audit } from '@/pages/access/Audit';
import { Users } from '@/pages/access/Users';
import { Channels } from '@/pages/channels/Channels';
import { Categories } from '@/pages/contacts/Categories';
import { Contacts } from '@/pages/contacts/Contacts';
import { DeadLetters } from '@/pages/history/DeadLetters';
import { History } from '@/pages/history/History';
import { Jobs } from '@/pages/jobs/Jobs';
import { Overview } from '@/pages/overview/Overview';
import { Routes } from '@/pages/routes/Routes';
import { Broadcast } from '@/pages/send/Broadcast';
import { Send } from '@/pages/send/Send';
import { Settings } from '@/pages/settings/Settings';
import { Templates } from '@/pages/templates/Templates';
import { Topics } from '@/pages/topics/Topics';
import { type Ability, useAbilities } from '@/session/session';
import { t } from './words';

function page(id: keyof typeof titles, Icon: LucideIcon, Content: ComponentType, needs?: Ability) {
  return { id, Icon, Content, needs };
}

const groups = {
  [t.monitor]: [
    page('overview', Activity, Overview, 'seeAll'),
    page('history', HistoryIcon, History),
    page('dead-letters', MailX, DeadLetters),
    page('jobs', ListChecks, Jobs),
  ],
  [t.compose]: [page('send', SendIcon, Send, 'operate'), page('broadcast', Megaphone, Broadcast, 'operate')],
  [t.configure]: [
    page('channels', Plug, Channels),
    page('routes', Split, Routes),
    page('topics', Radio, Topics),
    page('templates', FileText, Templates),
  ],
  [t.audience]: [page('contacts', UsersIcon, Contacts), page('categories', Tags, Categories)],
  [t.manage]: [
    page('apps', KeyRound, Apps),
    page('users', ShieldCheck, Users, 'configure'),
    page('audit', ScrollText, Audit, 'configure'),
    page('settings', SettingsIcon, Settings),
  ],
};

/** The pages that are open to whoever is signed in, as the menu groups them. */
export function usePageGroups() {
  const can = useAbilities();
  return Object.entries(groups)
    .map(([label, pages]) => ({ label, pages: pages.filter(({ needs }) => !needs || can[needs]) }))
    .filter(({ pages }) => pages.length > 0);
}
