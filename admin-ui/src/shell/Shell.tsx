import { Anchor, AppShell, Box, Burger, Group, NavLink, Text } from '@mantine/core';
import { useDisclosure, useMediaQuery } from '@mantine/hooks';
import type { PropsWithChildren } from 'react';
import { Link, useLocation } from 'wouter';
import { titles } from '@/i18n/common';
import { AccountMenu } from './AccountMenu';
import { Brand } from './Brand';
import { Preferences } from './Preferences';
import { usePageGroups } from './pages';
import { t } from './words';

export function Shell({ children }: PropsWithChildren) {
  const [isMenuOpen, menu] = useDisclosure();
  const isMenuHidden = useMediaQuery('(width < 48em)') && !isMenuOpen;
  const [path] = useLocation();
  const groups = usePageGroups();
  return (
    <AppShell
      header={{ height: 52 }}
      navbar={{ width: 216, breakpoint: 'sm', collapsed: { mobile: !isMenuOpen } }}
      padding={{ base: 'sm', md: 'xl' }}
      style={{ '--app-shell-border-color': 'var(--line)' }}
    >
      <AppShell.Header>
        <Group h="100%" px="md" gap="xs" wrap="nowrap">
          <Anchor href="#content" className="skip-link">
            {t.skip}
          </Anchor>
          <Burger opened={isMenuOpen} onClick={menu.toggle} hiddenFrom="sm" size="sm" aria-label={t.menu} />
          <Brand />
          <Preferences />
          <AccountMenu />
        </Group>
      </AppShell.Header>
      <AppShell.Navbar p="xs" style={{ overflowY: 'auto' }} inert={isMenuHidden}>
        {groups.map(({ label, pages }) => (
          <Box key={label} mb="sm">
            <Text size="xs" c="dimmed" px="sm" py={4}>
              {label}
            </Text>
            {pages.map(({ id, Icon }) => (
              <NavLink
                key={id}
                component={Link}
                href={`/${id}`}
                label={titles[id]}
                leftSection={<Icon size={16} />}
                aria-current={path.split('/')[1] === id ? 'page' : undefined}
                onClick={menu.close}
                className="nav-link"
              />
            ))}
          </Box>
        ))}
      </AppShell.Navbar>
      <AppShell.Main id="content">
        <Box maw={1280} mx="auto">
          {children}
        </Box>
      </AppShell.Main>
    </AppShell>
  );
}
