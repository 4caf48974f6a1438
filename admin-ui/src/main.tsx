import '@mantine/core/styles.css';
import '@mantine/notifications/styles.css';
import './shell/app.css';
import { MantineProvider } from '@mantine/core';
import { ModalsProvider } from '@mantine/modals';
import { Notifications } from '@mantine/notifications';
import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { Router } from 'wouter';
import { queryClient } from './api/queries';
import { guardNavigation } from './form/unsaved';
import { language } from './i18n/words';
import { App } from './shell/App';
import { theme, variables } from './shell/theme';

document.documentElement.lang = language;

createRoot(document.getElementById('root') as HTMLElement).render(
  <MantineProvider theme={theme} cssVariablesResolver={variables} defaultColorScheme="auto">
    <QueryClientProvider client={queryClient}>
      <Router aroundNav={guardNavigation}>
        <ModalsProvider>
          <App />
        </ModalsProvider>
      </Router>
      <Notifications position="top-right" />
    </QueryClientProvider>
  </MantineProvider>,
);
