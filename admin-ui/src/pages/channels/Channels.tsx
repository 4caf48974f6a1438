import { Paper, SimpleGrid, Text } from '@mantine/core';
import { Link, useSearchParams } from 'wouter';
import type { Schemas } from '@/api/client';
import { describeLimits } from '@/form/policies';
import { common } from '@/i18n/common';
import { formatNumber } from '@/i18n/format';
import { NEW } from '@/resource/kinds';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { Loaded } from '@/ui/Loaded';
import { Page, Section } from '@/ui/Page';
import { Dim } from '@/ui/values';
import { ChannelPanels } from './ChannelPanels';
import { ChannelHealth, useChannelStatuses } from './health';
import { PolicyFields } from './PolicyFields';
import { providerName, useProviders } from './providers';
import { SchemaFields } from './SchemaFields';
import { policyLabels, t } from './words';

export default resourcePage(ChannelList, ChannelEditor);

function ChannelList() {
  const statuses = new Map(useChannelStatuses().data?.map((status) => [status.name, status]));
  const count = (name: string, of: 'pending' | 'dead') => formatNumber(statuses.get(name)?.[of] ?? 0);
  return (
    <ResourceList
      kind="channels"
      words={t}
      columns={[
        { title: common.provider, cell: ({ provider }) => providerName(provider.type), from: 'xs' },
        { title: common.status, cell: ({ name }) => <ChannelHealth status={statuses.get(name)} /> },
        {
          title: policyLabels.rate_limits,
          cell: (channel) => <Dim>{describeLimits(channel.rate_limits ?? [])}</Dim>,
          from: 'lg',
        },
        { title: common.pending, cell: ({ name }) => count(name, 'pending'), alignEnd: true },
        { title: common.dead, cell: ({ name }) => count(name, 'dead'), alignEnd: true, from: 'xs' },
      ]}
    />
  );
}

function ProviderPicker() {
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

function ChannelEditor({ name }: { name: string }) {
  const type = useSearchParams()[0].get('type');
  const providers = useProviders();
  const isNew = name === NEW;
  if (isNew && !type) return <ProviderPicker />;
  return (
    <ResourceEditor
      kind="channels"
      name={name}
      words={t}
      blank={{ provider: { type } as Schemas['ProviderConfig'] }}
      aside={isNew ? undefined : (root) => <ChannelPanels name={name} type={root.value.provider.type} />}
    >
      {(root) => (
        <>
          <Loaded query={providers}>
            {(schemas) => {
              const schema = schemas.find(({ title }) => title === root.value.provider.type);
              return (
                <Section title={providerName(root.value.provider.type)} help={schema?.description}>
                  <SchemaFields schema={schema ?? {}} field={root.at('provider').as<unknown>()} />
                </Section>
              );
            }}
          </Loaded>
          {isNew ? <Text c="dimmed">{t.policyLater}</Text> : <PolicyFields root={root} />}
        </>
      )}
    </ResourceEditor>
  );
}
