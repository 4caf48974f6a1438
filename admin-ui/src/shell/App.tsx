import { Container, Text } from '@mantine/core';
import { useState } from 'react';
import { Redirect, Route, Switch, useLocation } from 'wouter';
import { FirstUser } from '@/session/FirstUser';
import { SignIn } from '@/session/SignIn';
import { useSession } from '@/session/session';
import { Loaded } from '@/ui/Loaded';
import { Page } from '@/ui/Page';
import { CrashGuard } from './CrashGuard';
import { usePageGroups } from './pages';
import { Shell } from './Shell';
import { t } from './words';

export function App() {
  const session = useSession();
  const [skipsFirstUser, setSkipsFirstUser] = useState(false);
  if (!session.data) {
    return (
      <Container component="main" size="xs" py="xl">
        <Loaded query={session}>{() => null}</Loaded>
      </Container>
    );
  }
  if (!session.data.signed_in) return <SignIn firstRun={session.data.first_run} />;
  if (session.data.first_run && !skipsFirstUser) return <FirstUser onSkip={() => setSkipsFirstUser(true)} />;
  return (
    <Shell>
      <CurrentPage />
    </Shell>
  );
}

function CurrentPage() {
  const pages = usePageGroups().flatMap((group) => group.pages);
  const [path] = useLocation();
  return (
    <CrashGuard key={path}>
      <Switch>
        {pages.map(({ id, Content }) => (
          <Route key={id} path={`/${id}/:name?`} component={Content} />
        ))}
        <Route path="/">
          <Redirect to={`/${pages[0]?.id}`} replace />
        </Route>
        <Route>
          <Page title={t.notFound}>
            <Text>{t.notFoundHelp}</Text>
          </Page>
        </Route>
      </Switch>
    </CrashGuard>
  );
}
