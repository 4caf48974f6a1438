import { Button } from '@mantine/core';
import { Component, type PropsWithChildren } from 'react';
import { Page } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { t } from './words';

/** Keeps the menu when a page fails, as it may in a tab that outlives an upgrade of the server. */
export class CrashGuard extends Component<PropsWithChildren, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Page title={t.crashed} actions={<Button onClick={() => location.reload()}>{t.reload}</Button>}>
        <Problem error={this.state.error} />
      </Page>
    );
  }
}
