import { Button } from '@mantine/core';
import { Component, type PropsWithChildren } from 'react';
import { Page } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { t } from './words';

/** Chiefly for a tab that outlives an upgrade, and then asks for a script that is gone. */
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
