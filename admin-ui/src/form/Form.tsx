import { Button, Stack } from '@mantine/core';
import { useMutation } from '@tanstack/react-query';
import { type PropsWithChildren, useState } from 'react';
import { Problem } from '@/ui/Problem';
import { Field } from './field';

export function useForm<Value, Result>(initial: Value, send: (value: Value) => Promise<Result>) {
  const [value, setValue] = useState(initial);
  const { data: result, error, isPending, mutate } = useMutation({ mutationFn: send });
  return { root: Field.root(value, setValue, error), result, error, isPending, submit: () => mutate(value) };
}

export function BareForm({ onSubmit, children }: PropsWithChildren<{ onSubmit(): void }>) {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      // The browser cannot point at a wrong input that is folded away.
      onInvalid={({ target }) => (target as Element).closest('details')?.setAttribute('open', '')}
    >
      <Stack>{children}</Stack>
    </form>
  );
}

interface Props {
  form: { error: Error | null; isPending: boolean; submit(): void };
  submit: string;
}

export function Form({ form, submit, children }: PropsWithChildren<Props>) {
  return (
    <BareForm onSubmit={form.submit}>
      {children}
      <Problem error={form.error} />
      <Button type="submit" loading={form.isPending}>
        {submit}
      </Button>
    </BareForm>
  );
}
