import { useMutation, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { ApiError, hasStatus, request } from '@/api/client';
import { queryClient, tell } from '@/api/queries';
import { Field } from '@/form/field';
import { useUnsavedWarning } from '@/form/unsaved';
import { common } from '@/i18n/common';
import { t } from './words';

interface Version<Value> {
  value: Value;
  /** Empty for a document that is not stored yet. */
  etag: string;
}

interface Source<Value> {
  url(value?: Value): string;
  /** Given for a new document. */
  blank?: Value;
  onSaved?(value: Value): void;
}

/** A stored document and the edit of it. An edit keeps the ETag that it began from, so that it overwrites nobody's. */
export function useDocument<Value>({ url, blank, onSaved }: Source<Value>) {
  const stored = useQuery({
    queryKey: ['document', url()],
    queryFn: ({ signal }) => request<Value>('get', url(), { signal }),
    enabled: !blank,
  });
  const [edit, setEdit] = useState<Version<Value>>();
  useUnsavedWarning(edit !== undefined);

  const saving = useMutation({
    mutationFn: ({ value, etag }: Version<Value>) => {
      const headers: Record<string, string> = etag ? { 'if-match': etag } : { 'if-none-match': '*' };
      return request<Value>('put', url(value), { body: value, headers }).catch((error) => {
        if (!hasStatus(error, 412)) throw error;
        throw etag ? new ApiError(412, t.stale) : new ApiError(412, t.taken, [{ field: 'name', cause: t.taken }]);
      });
    },
    onSuccess: (saved) => {
      queryClient.setQueryData(['document', url(saved.value)], saved);
      setEdit(undefined);
      tell(common.saved);
      onSaved?.(saved.value);
    },
  });

  const shown = edit ?? (blank ? { value: blank, etag: '' } : stored.data);
  const draft = shown && {
    root: Field.root(shown.value, (value) => setEdit({ value, etag: shown.etag }), saving.error),
    etag: shown.etag,
    isDirty: edit !== undefined,
    isSaving: saving.isPending,
    error: saving.error,
    save: () => saving.mutate(shown),
    discard() {
      setEdit(undefined);
      saving.reset();
    },
  };
  return { data: draft, stored: stored.data, error: stored.error, refetch: stored.refetch };
}

export type Draft<Value> = NonNullable<ReturnType<typeof useDocument<Value>>['data']>;
