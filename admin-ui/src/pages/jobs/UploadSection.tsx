import { FileInput, Loader, NativeSelect, Text } from '@mantine/core';
import { useMutation } from '@tanstack/react-query';
import { FileSpreadsheet } from 'lucide-react';
import type { ReactNode } from 'react';
import { api } from '@/api/client';
import type { Bound } from '@/form/field';
import { Rows } from '@/ui/DataTable';
import { Columns, Section } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { t } from './words';

const ENCODINGS = ['UTF-8', 'GBK', 'Big5', 'Shift_JIS', 'EUC-KR', 'Windows-1252', 'Windows-1251', 'Windows-1250'];

interface Source {
  file?: File;
  encoding?: string;
  sheet?: string;
}

/** Uploads a spreadsheet, again whenever the way to read it changes, and puts its id in `field`. */
export function UploadSection({ field, children }: { field: Bound<string>; children(columns: string[]): ReactNode }) {
  const {
    data: upload,
    variables: source,
    error,
    isPending,
    mutate,
  } = useMutation({
    mutationFn: async ({ file, ...query }: Source) => file && api.post('/v1/uploads', { query, body: file }),
    onSuccess: (stored) => field.set(stored?.id),
  });
  const read = (change: Source) => {
    field.set(undefined);
    mutate({ ...source, ...change });
  };
  return (
    <Section title={t.file}>
      <Columns>
        <FileInput
          label={t.chooseFile}
          accept=".csv,.tsv,.txt,.xlsx"
          required
          leftSection={isPending ? <Loader size={14} /> : <FileSpreadsheet size={16} />}
          value={source?.file ?? null}
          onChange={(file) => read({ file: file ?? undefined, sheet: undefined })}
        />
        {upload?.format === 'xlsx' ? (
          <NativeSelect
            label={t.sheet}
            data={upload.sheets}
            value={upload.sheet}
            onChange={({ target }) => read({ sheet: target.value })}
          />
        ) : (
          <NativeSelect
            label={t.encoding}
            description={t.encodingHelp}
            data={ENCODINGS}
            value={source?.encoding}
            onChange={({ target }) => read({ encoding: target.value })}
          />
        )}
      </Columns>
      <Problem error={error} />
      {upload && (
        <>
          <Text c="dimmed">{t.rows({ count: upload.rows })}</Text>
          <Rows
            rows={upload.sample}
            rowKey={(_, index) => index}
            columns={upload.columns.map((title, index) => ({ title, cell: (row: string[]) => row[index] }))}
          />
          {children(upload.columns)}
        </>
      )}
    </Section>
  );
}
