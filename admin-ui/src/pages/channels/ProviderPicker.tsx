import { Paper, SimpleGrid, Text } from '@mantine/core';
import { Link } from 'wouter';
import { Loaded } from '@/ui/Loaded';
import { Page } from '@/ui/Page';
import { providerName, useProviders } from './providers';
import { t } from './words';

export function ProviderPicker() {
  return (
    <Page title={t.add} help={t.choose} parent="channels">
      <Loaded query={useProviders()}>
        {(providers) => (
          <SimpleGrid cols={{ base: 1, xs: 2, lg: 3 }} spacing="sm">
            {providers.map(({ title, description }) => (
              <Paper
                key={title}
                component={Link}
                href={`?type=${title}`}
                withBorder
                p="sm"
                c="inherit"
                className="choice-card"
              >
                <Text fw={600}>{providerName(title)}</Text>
                <Text size="xs" c="dimmed" lang="en">
                  {description}
                </Text>
              </Paper>
            ))}
          </SimpleGrid>
        )}
      </Loaded>
    </Page>
  );
}
