import { Container, Group, Paper, Stack, Title } from '@mantine/core';
import type { PropsWithChildren } from 'react';
import { Brand } from '@/shell/Brand';
import { Preferences } from '@/shell/Preferences';

/** The frame of the pages that come before the menu. */
export function Doorway({ title, children }: PropsWithChildren<{ title: string }>) {
  return (
    <Container component="main" size={420} pt="14vh">
      <Group gap="xs" mb="md">
        <Brand />
        <Preferences />
      </Group>
      <Paper withBorder p="xl">
        <Stack>
          <Title order={1}>{title}</Title>
          {children}
        </Stack>
      </Paper>
    </Container>
  );
}
