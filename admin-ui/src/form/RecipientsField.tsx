import { TagsInput } from '@mantine/core';
import type { Schemas } from '@/api/client';
import type { InputProps } from './inputs';
import { t } from './words';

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
