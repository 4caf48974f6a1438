import { Box, Group } from '@mantine/core';
import { ChoiceField, NumberField } from '@/form/inputs';
import { ListField } from '@/form/lists';
import { NameField } from '@/form/names';
import { RetryFields } from '@/form/policies';
import { common, titles } from '@/i18n/common';
import { words } from '@/i18n/words';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { Section } from '@/ui/Page';

const t = words({
  help: ['Several channels for one job, by failover or by weight.', '将多个渠道组合使用，按顺序故障转移或按权重分流。'],
  empty: [
    'No routes yet. A route tries the next channel when one fails.',
    '还没有路由。某个渠道失败时，路由会改用下一个。',
  ],
  add: ['New route', '新建路由'],
  strategy: ['Strategy', '策略'],
  weight: ['Weight', '权重'],
  membersHelp: [
    'Healthy channels with room come first. After a failure the next is tried at once.',
    '优先使用健康且有余量的渠道，失败后立即尝试下一个。',
  ],
  retry: ['Retries', '重试'],
  retryHelp: ['Once every channel has failed.', '所有渠道均失败后生效。'],
});

const strategies = words({ failover: ['Failover, in order', '按顺序故障转移'], weighted: ['Weighted', '按权重分流'] });

export const Routes = resourcePage(RouteList, RouteEditor);

function RouteList() {
  return (
    <ResourceList
      kind="routes"
      words={t}
      columns={[
        { title: t.strategy, cell: ({ strategy }) => strategies[strategy ?? 'failover'], from: 'xs' },
        {
          title: titles.channels,
          fills: true,
          cell: ({ strategy, channels }) =>
            strategy === 'weighted'
              ? channels.map(({ channel, weight }) => `${channel} ×${weight}`).join(', ')
              : channels.map(({ channel }) => channel).join(' → '),
        },
      ]}
    />
  );
}

function RouteEditor({ name }: { name: string }) {
  return (
    <ResourceEditor kind="routes" name={name} words={t} blank={{ strategy: 'failover', channels: [{ channel: '' }] }}>
      {(root) => (
        <>
          <Section title={titles.channels} help={t.membersHelp}>
            <ChoiceField field={root.at('strategy')} label={t.strategy} choices={strategies} />
            <ListField field={root.at('channels')} blank={{ channel: '' }} ordered>
              {(member) => (
                <Group gap="xs" wrap="nowrap" align="flex-start">
                  <Box flex={1}>
                    <NameField
                      field={member.at('channel')}
                      kind="channels"
                      aria-label={common.channel}
                      placeholder={common.channel}
                      required
                    />
                  </Box>
                  {root.value.strategy === 'weighted' && (
                    <Box w={90}>
                      <NumberField field={member.at('weight')} aria-label={t.weight} placeholder={t.weight} />
                    </Box>
                  )}
                </Group>
              )}
            </ListField>
          </Section>
          <Section title={t.retry} help={t.retryHelp}>
            <RetryFields field={root.at('retry')} />
          </Section>
        </>
      )}
    </ResourceEditor>
  );
}
