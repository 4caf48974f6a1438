import { Button, Skeleton, Stack } from '@mantine/core';
import type { ReactNode } from 'react';
import { Problem } from './Problem';
import { t } from './words';

export function Loading() {
  return (
    <Stack gap="sm" py="sm" role="status" aria-label={t.loading} aria-busy>
      {['60%', '100%', '85%'].map((width) => (
        <Skeleton key={width} height={18} width={width} />
      ))}
    </Stack>
  );
}

interface Props<Value> {
  query: { data: Value | undefined; error: Error | null; refetch(): unknown };
  children(value: Value): ReactNode;
}

/** When a refresh fails, what was read before stays, under the error. */
export function Loaded<Value>({ query: { data, error, refetch }, children }: Props<Value>) {
  return (
    <>
      <Problem error={error}>
        <Button variant="default" size="compact-sm" onClick={() => refetch()}>
          {t.tryAgain}
        </Button>
      </Problem>
      {data === undefined ? !error && <Loading /> : children(data)}
    </>
  );
}
