import { keepPreviousData, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { api } from '@/api/client';
import type { Kind, Named } from '@/resource/kinds';
import { t } from './words';

export type NamedKind = Exclude<Kind, 'contacts' | 'users'>;
export type Found = Named<NamedKind>;

const OFFERED = 30;
const TYPE_FOR_MORE = { value: '', label: t.typeForMore, disabled: true };

async function find(kind: NamedKind, q: string, signal: AbortSignal) {
  const { items, next } = await api.get(`/v1/${kind}`, { query: { q, limit: OFFERED }, signal });
  const found: Found[] = items;
  // More names than are offered may contain the one that is meant.
  if (next && q && !found.some(({ name }) => name === q)) {
    const exact = await api.get(`/v1/${kind}/{name}`, { path: { name: q }, signal }).catch(() => undefined);
    if (exact) found.unshift(exact);
  }
  return { found, isCut: next !== null };
}

/**
 * The names that a searchable list offers. The server finds them as the person types, and only while the list is
 * open, so that a page costs the same however many there are. `nameIn` takes the name from what was typed.
 */
export function useNames(kinds: readonly NamedKind[], nameIn: (typed: string) => string) {
  const [isOpen, setIsOpen] = useState(false);
  const [typed, setTyped] = useState('');
  const q = nameIn(typed.trim());
  const { data, error, isFetching } = useQuery({
    queryKey: ['names', kinds, q],
    queryFn: ({ signal }) => Promise.all(kinds.map((kind) => find(kind, q, signal))),
    enabled: isOpen,
    placeholderData: keepPreviousData,
  });
  return {
    of: (kind: NamedKind, fits = (_: Found) => true) =>
      data?.[kinds.indexOf(kind)]?.found.filter(fits).map(({ name }) => name) ?? [],
    /** The list's last line, if it is not complete. */
    hint: data?.some(({ isCut }) => isCut) ? [TYPE_FOR_MORE] : [],
    listProps: {
      searchable: true,
      nothingFoundMessage: error?.message ?? (isFetching ? t.searching : t.noNames),
      onSearchChange: setTyped,
      onDropdownOpen: () => setIsOpen(true),
      onDropdownClose: () => setIsOpen(false),
    },
  };
}
