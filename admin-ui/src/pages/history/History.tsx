import { Button, Drawer, Menu, Switch } from '@mantine/core';
import { ChevronDown } from 'lucide-react';
import { type Schemas, withQuery } from '@/api/client';
import { LIVE, usePages } from '@/api/queries';
import { common, titles } from '@/i18n/common';
import { openFilterJob } from '@/pages/jobs/dialogs';
import { jobActions } from '@/pages/jobs/words';
import { useAbilities } from '@/session/session';
import { type Column, DataTable } from '@/ui/DataTable';
import { Page } from '@/ui/Page';
import { useUrlQuery } from '@/ui/useUrlQuery';
import { Cut, Dim, When } from '@/ui/values';
import { Delivery } from './Delivery';
import { Filters, useFilter } from './Filters';
import { DeliveryStatus, describeWait } from './status';
import { t } from './words';

type Summary = Schemas['DeliverySummary'];

const gist = ({ sensitive, preview, template, type }: Summary) =>
  sensitive ? <Dim>{t.hidden}</Dim> : (preview ?? <Dim>{template ?? type}</Dim>);

const columns: Column<Summary>[] = [
  { title: common.time, cell: ({ created_at }) => <When time={created_at} /> },
  { title: common.status, cell: ({ status }) => <DeliveryStatus status={status} /> },
  { title: common.message, cell: gist, fills: true },
  { title: common.channel, cell: ({ channel, target }) => channel ?? target, from: 'xs' },
  { title: common.recipient, cell: ({ to, contact }) => <Cut>{contact ?? to}</Cut>, from: 'md' },
  {
    title: common.reason,
    cell: (row) => (
      <Dim>
        <Cut>{row.reason ?? describeWait(row)}</Cut>
      </Dim>
    ),
    from: 'lg',
  },
];

export function History() {
  const [params, setParam] = useUrlQuery();
  const { filter, isFiltered } = useFilter();
  const isLive = params.has('live');
  const list = usePages('/v1/deliveries', { query: filter }, isLive ? LIVE : {});
  const openId = params.get('delivery');
  const actions = (
    <>
      <Switch label={t.live} checked={isLive} onChange={() => setParam('live', isLive ? null : '1')} mr="xs" />
      <BulkMenu filter={filter} />
    </>
  );
  return (
    <Page title={titles.history} actions={actions}>
      <Filters />
      <DataTable
        list={{ ...list, hasNextPage: list.hasNextPage && !isLive }}
        columns={columns}
        rowKey={({ id }) => id}
        href={({ id }) => withQuery('/history', { ...filter, live: params.get('live'), delivery: id })}
        empty={t.empty}
        isFiltered={isFiltered}
      />
      <Drawer
        opened={openId !== null}
        onClose={() => setParam('delivery', null)}
        title={t.delivery}
        position="right"
        size={600}
        overlayProps={{ backgroundOpacity: 0.25 }}
      >
        {openId && <Delivery id={openId} />}
      </Drawer>
    </Page>
  );
}

function BulkMenu({ filter }: { filter: Schemas['HistoryFilter'] }) {
  const can = useAbilities();
  const kinds = (['redrive', 'cancel'] as const).filter(
    (kind) => can.operate && (!filter.status || (filter.status === 'pending') === (kind === 'cancel')),
  );
  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <Button variant="default" rightSection={<ChevronDown size={15} />}>
          {t.matching}
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item component="a" href={withQuery('/v1/deliveries.csv', filter)} download>
          {t.export}
        </Menu.Item>
        {kinds.map((kind) => (
          <Menu.Item key={kind} onClick={() => openFilterJob(kind, filter)}>
            {jobActions[kind]}…
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
