import { Alert, Group, Text } from '@mantine/core';
import { CircleAlert } from 'lucide-react';
import type { PropsWithChildren } from 'react';

export function Problem({ error, children }: PropsWithChildren<{ error: { message: string } | null | undefined }>) {
  if (!error) return null;
  return (
    <Alert color="red" icon={<CircleAlert size={17} />} p="sm">
      <Group justify="space-between" gap="xs">
        <Text className="prose">{error.message}</Text>
        {children}
      </Group>
    </Alert>
  );
}
