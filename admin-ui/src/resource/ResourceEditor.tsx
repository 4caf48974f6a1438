import { Button, Paper } from '@mantine/core';
import type { ReactNode } from 'react';
import { navigate } from 'wouter/use-browser-location';
import { request } from '@/api/client';
import { tell, useAction } from '@/api/queries';
import type { Field } from '@/form/field';
import { NewNameField } from '@/form/inputs';
import { common } from '@/i18n/common';
import { useAbilities } from '@/session/session';
import { confirm } from '@/ui/confirm';
import { Loaded } from '@/ui/Loaded';
import { Page, Split } from '@/ui/Page';
import { DocumentForm } from './DocumentForm';
import { type Kind, type KindWords, type Named, NEW } from './kinds';
import { useDocument } from './useDocument';
import { t } from './words';

interface Props<K extends Kind> {
  kind: K;
  name: string;
  words: KindWords;
  blank: Omit<Named<K>, 'name'>;
  children(root: Field<Named<K>>): ReactNode;
  /** Beside the form, and open to those who may not edit it. */
  aside?(root: Field<Named<K>>): ReactNode;
  /** For one that is stored. */
  actions?(stored: Named<K>): ReactNode;
}

export function ResourceEditor<K extends Kind>({ kind, name, words, blank, children, aside, actions }: Props<K>) {
  const can = useAbilities();
  const isNew = name === NEW;
  const url = (value?: Named<K>) => `/v1/${kind}/${encodeURIComponent(value?.name ?? name)}`;
  const document = useDocument<Named<K>>({
    url,
    blank: isNew ? ({ name: '', ...blank } as Named<K>) : undefined,
    onSaved: (saved) => navigate(`/${kind}/${saved.name}`, { replace: true }),
  });
  const deletion = useAction(
    (etag: string) => request('delete', url(), { headers: { 'if-match': etag } }),
    () => {
      tell(t.deleted({ name }));
      navigate(`/${kind}`);
    },
  );
  const { stored } = document;
  const question = { title: t.deleteTitle({ name }), help: t.deleteHelp, action: common.delete };
  const storedActions = stored && (
    <>
      {actions?.(stored.value)}
      {can.configure && (
        <Button
          variant="default"
          loading={deletion.isPending}
          onClick={() => confirm(question, () => deletion.mutate(stored.etag))}
        >
          {common.delete}
        </Button>
      )}
    </>
  );
  return (
    <Page title={isNew ? words.add : name} parent={kind} narrow={!aside} actions={storedActions}>
      <Loaded query={document}>
        {(draft) => {
          const form = (
            <DocumentForm draft={draft}>
              {isNew && (
                <Paper withBorder p="md">
                  <NewNameField field={draft.root.as<{ name: string }>().at('name')} autoFocus />
                </Paper>
              )}
              {children(draft.root)}
            </DocumentForm>
          );
          return aside ? <Split aside={aside(draft.root)}>{form}</Split> : form;
        }}
      </Loaded>
    </Page>
  );
}
