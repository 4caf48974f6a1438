import type { Schemas } from '@/api/client';
import type { Field } from '@/form/field';
import { NumberField, TextField } from '@/form/inputs';
import { NameField } from '@/form/names';
import { HealthFields } from '@/form/policies';
import { RecipientsField } from '@/form/RecipientsField';
import { common, titles } from '@/i18n/common';
import { words } from '@/i18n/words';
import { DocumentForm } from '@/resource/DocumentForm';
import { useDocument } from '@/resource/useDocument';
import { Loaded } from '@/ui/Loaded';
import { Columns, Page, Section } from '@/ui/Page';

const t = words({
  help: [
    'They reach every node within two seconds. An empty field goes back to its default.',
    '修改会在两秒内同步到所有节点。留空的项将恢复默认值。',
  ],
  general: ['General', '常规'],
  retention: ['Keep history for', '历史保留时长'],
  retentionHelp: ['Finished messages are then deleted for good.', '已结束的消息到期后将被永久删除。'],
  region: ['Default country', '默认国家或地区'],
  regionHelp: ['Of phone numbers without a country code, such as CN or US.', '用于不带国际区号的手机号，例如 CN、US。'],
  capacity: ['Capacity, per node', '单节点容量'],
  normalPoolHelp: ['Calls at once, for healthy channels.', '健康渠道共用的同时调用数。'],
  quarantinePoolHelp: ['For unhealthy channels and slow calls.', '供异常渠道和慢调用使用。'],
  surgeRate: ['Surge rate', '洪峰阈值'],
  surgeRateHelp: [
    'Messages a second, above which all but high priority wait.',
    '每秒消息数超过此值时，非高优先级消息将排队。',
  ],
  health: ['Health rules', '健康规则'],
  healthHelp: ['For channels that have none of their own.', '适用于未单独设置规则的渠道。'],
  alerts: ['Alerts', '告警'],
  alertsHelp: ['Who is told of dead deliveries and of changes in health.', '出现死信或健康状态变化时通知谁。'],
});

export function Settings() {
  const settings = useDocument<Schemas['Settings']>({ url: () => '/v1/settings' });
  return (
    <Page title={titles.settings} help={t.help} narrow>
      <Loaded query={settings}>
        {(draft) => (
          <DocumentForm draft={draft}>
            <SettingsFields root={draft.root} />
          </DocumentForm>
        )}
      </Loaded>
    </Page>
  );
}

function SettingsFields({ root }: { root: Field<Schemas['Settings']> }) {
  return (
    <>
      <Section title={t.general}>
        <Columns>
          <TextField field={root.at('retention')} label={t.retention} description={t.retentionHelp} />
          <TextField field={root.at('default_region')} label={t.region} description={t.regionHelp} />
        </Columns>
      </Section>
      <Section title={t.alerts} help={t.alertsHelp}>
        <Columns>
          <NameField
            field={root.at('alert_channel')}
            kind="channels"
            label={common.channel}
            placeholder={common.none}
          />
          <RecipientsField field={root.at('alert_to')} />
        </Columns>
      </Section>
      <Section title={t.capacity}>
        <Columns count={3}>
          <NumberField field={root.at('normal_pool')} label={common.normalPool} description={t.normalPoolHelp} />
          <NumberField
            field={root.at('quarantine_pool')}
            label={common.quarantinePool}
            description={t.quarantinePoolHelp}
          />
          <NumberField
            field={root.at('surge_rate')}
            label={t.surgeRate}
            description={t.surgeRateHelp}
            placeholder={common.none}
          />
        </Columns>
      </Section>
      <Section title={t.health} help={t.healthHelp}>
        <HealthFields field={root.at('health')} />
      </Section>
    </>
  );
}
