import { MultiSelect, Select } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { common, titles } from '@/i18n/common';
import type { Field } from './field';
import type { InputProps } from './inputs';
import { type Found, type NamedKind, useNames } from './useNames';

/** What is chosen is always an option: the search may not have found it, and history names what has been deleted. */
const including = (names: string[], chosen: (string | null | undefined)[]) => [
  ...new Set([...chosen.filter((name): name is string => Boolean(name)), ...names]),
];

/** An input that shows its choice is not searching for it. */
const unless = (chosen: string | null | undefined) => (typed: string) => (typed === chosen ? '' : typed);

export function NameField({ field, kind, ...props }: InputProps<string> & { kind: NamedKind }) {
  const names = useNames([kind], unless(field.value));
  return (
    <Select
      clearable={!props.required}
      allowDeselect={!props.required}
      data={[...including(names.of(kind), [field.value]), ...names.hint]}
      value={field.value || null}
      error={field.error}
      onChange={(name) => field.set(name ?? undefined)}
      {...names.listProps}
      {...props}
    />
  );
}

export interface NameSource {
  kind: NamedKind;
  /** Put before each name. It ends in a colon. */
  prefix?: string;
  fits?(found: Found): boolean;
}

interface NamesProps extends InputProps<string[]> {
  from: NameSource[];
  /** Offered first, with no search. */
  fixed?: string[];
}

export function NamesField({ field, from, fixed = [], ...props }: NamesProps) {
  const names = useNames([...new Set(from.map(({ kind }) => kind))], (typed) => typed.replace(/.*:/, ''));
  const found = from.flatMap(({ kind, prefix = '', fits }) => names.of(kind, fits).map((name) => prefix + name));
  const chosen = field.value ?? [];
  return (
    <MultiSelect
      hidePickedOptions
      data={[...including([...fixed, ...found], chosen), ...names.hint]}
      value={chosen}
      error={field.error}
      onChange={(next) => field.set(next)}
      {...names.listProps}
      {...props}
    />
  );
}

type Targeted = Pick<Schemas['MessageRequest'], 'channel' | 'route' | 'topic'>;
const TARGET_KINDS = ['channel', 'route', 'topic'] as const;

/** Sets exactly one of `channel`, `route` and `topic`. */
export function TargetField({ field, withTopics }: { field: Field<Targeted>; withTopics?: boolean }) {
  const kinds = TARGET_KINDS.filter((kind) => withTopics || kind !== 'topic');
  const chosen = kinds.find((kind) => field.value[kind]);
  const names = useNames(
    kinds.map((kind) => `${kind}s` as const),
    unless(chosen && field.value[chosen]),
  );
  const groups = kinds.map((kind) => ({
    group: titles[`${kind}s`],
    items: including(names.of(`${kind}s`), [field.value[kind]]).map((name) => ({
      value: `${kind}:${name}`,
      label: name,
    })),
  }));
  const choose = (target: string | null) => {
    const [kind, name] = target?.split(':') ?? [];
    field.set({ ...field.value, ...Object.fromEntries(kinds.map((each) => [each, each === kind ? name : undefined])) });
  };
  return (
    <Select
      label={common.target}
      required
      allowDeselect={false}
      data={[...groups, ...names.hint]}
      value={chosen ? `${chosen}:${field.value[chosen]}` : null}
      error={kinds.map((kind) => field.at(kind).error).find(Boolean)}
      onChange={choose}
      {...names.listProps}
    />
  );
}
