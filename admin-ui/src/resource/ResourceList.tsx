import { Button } from '@mantine/core';
import { Plus, Search } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link, useSearchParams } from 'wouter';
import { type Listing, usePages } from '@/api/queries';
import { common, titles } from '@/i18n/common';
import { useAbilities } from '@/session/session';
import { type Column, DataTable } from '@/ui/DataTable';
import { Page } from '@/ui/Page';
import { SearchBox } from '@/ui/SearchBox';
import { type Kind, type KindWords, type Named, NEW } from './kinds';

interface Props<K extends Kind> {
  kind: K;
  words: KindWords;
  columns: Column<Named<K>>[];
  actions?: ReactNode;
}

/** Those of a kind that match the search in the page's address. */
export function useResourceList<K extends Kind>(kind: K) {
  const q = useSearchParams()[0].get('q')?.trim();
  const list = usePages(`/v1/${kind as Kind}`, { query: { q } }) as Listing<Named<K>>;
  return { q, list };
}

export function ResourceList<K extends Kind>({ kind, words, columns, actions }: Props<K>) {
  const can = useAbilities();
  const { q, list } = useResourceList(kind);
  const add = can.configure && (
    <Button component={Link} href={`/${kind}/${NEW}`} leftSection={<Plus size={16} />}>
      {words.add}
    </Button>
  );
  return (
    <Page
      title={titles[kind as Kind]}
      help={words.help}
      actions={
        <>
          {actions}
          {add}
        </>
      }
    >
      <SearchBox param="q" placeholder={common.search} leftSection={<Search size={15} />} maw={320} />
      <DataTable
        list={list}
        columns={[{ title: common.name, cell: ({ name }) => name }, ...columns]}
        rowKey={({ name }) => name}
        href={({ name }) => `/${kind}/${name}`}
        empty={words.empty}
        isFiltered={Boolean(q)}
      />
    </Page>
  );
}
