import { MultiSelect, Select, TagsInput } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { usePages } from '@/api/queries';
import { common, titles } from '@/i18n/common';
import type { Field } from './field';
import type { InputProps } from './inputs';
import { t } from './words';

type Kind = 'channels' | 'routes' | 'topics' | 'templates' | 'categories' | 'apps';

export function useNames(kind: Kind) {
  return usePages(`/v1/${kind}`, undefined, { whole: true }).data?.map(({ name }) => name) ?? [];
}

/** History can name what has been deleted since. */
const including = (names: string[], chosen: (string | null | undefined)[]) => [
  ...new Set([...names, ...chosen.filter((name) => name != null)]),
];

export function NameField({ field, kind, ...props }: InputProps<string> & { kind: Kind }) {
  return (
    <Select
      searchable
      clearable={!props.required}
      allowDeselect={!props.required}
      limit={100}
      data={including(useNames(kind), [field.value])}
      value={field.value ?? null}
      error={field.error}
      onChange={(name) => field.set(name ?? undefined)}
      {...props}
    />
  );
}

export function NamesField({ field, names, ...props }: InputProps<string[]> & { names: string[] }) {
  const chosen = field.value ?? [];
  return (
    <MultiSelect
      searchable
      hidePickedOptions
      limit={100}
      data={including(names, chosen)}
      value={chosen}
      error={field.error}
      onChange={(next) => field.set(next)}
      {...props}
    />
  );
}

type Targeted = Pick<Schemas['MessageRequest'], 'channel' | 'route' | 'topic'>;
const TARGET_KINDS = ['channel', 'route', 'topic'] as const;

/** Sets exactly one of `channel`, `route` and `topic`. */
export function TargetField({ field, withTopics }: { field: Field<Targeted>; withTopics?: boolean }) {
  const names = { channel: useNames('channels'), route: useNames('routes'), topic: useNames('topics') };
  const kinds = TARGET_KINDS.filter((kind) => withTopics || kind !== 'topic');
  const chosen = kinds.find((kind) => field.value[kind]);
  const choose = (target: string | null) => {
    const [kind, name] = target?.split(':') ?? [];
    field.set({ ...field.value, ...Object.fromEntries(kinds.map((each) => [each, each === kind ? name : undefined])) });
  };
  return (
    <Select
      label={common.target}
      required
      searchable
      allowDeselect={false}
      limit={100}
      data={kinds.map((kind) => ({
        group: titles[`${kind}s`],
        items: including(names[kind], [field.value[kind]]).map((name) => ({ value: `${kind}:${name}`, label: name })),
      }))}
      value={chosen ? `${chosen}:${field.value[chosen]}` : null}
      error={kinds.map((kind) => field.at(kind).error).find(Boolean)}
      onChange={choose}
    />
  );
}

type Recipient = string | Schemas['Recipient'];
const CONTACT = 'contact:';

const spell = (recipient: Recipient) =>
  typeof recipient === 'string' ? recipient : (recipient.address ?? CONTACT + recipient.contact);

export function RecipientsField({ field, ...props }: InputProps<Schemas['Recipients']>) {
  const recipients: Recipient[] = [field.value ?? []].flat();
  // One that was there keeps its own data.
  const read = (text: string) =>
    recipients.find((recipient) => spell(recipient) === text) ??
    (text.startsWith(CONTACT) ? { contact: text.slice(CONTACT.length) } : text);
  return (
    <TagsInput
      label={t.recipients}
      description={t.recipientsHelp}
      value={recipients.map(spell)}
      error={field.error}
      onChange={(texts) => field.set(texts.length > 0 ? texts.map(read) : undefined)}
      {...props}
    />
  );
}
