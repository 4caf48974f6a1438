import { ActionIcon, Autocomplete, Box, Button, Group, Input, Stack, Switch, TextInput } from '@mantine/core';
import { ArrowUp, Plus, X } from 'lucide-react';
import type { PropsWithChildren, ReactNode } from 'react';
import { common } from '@/i18n/common';
import { Field, refusing, useTyped } from './field';
import type { InputProps } from './inputs';
import { t } from './words';

interface GroupProps {
  label?: string;
  description?: string;
  error?: string;
}

/** Several inputs under one label. */
export function InputGroup({ children, ...props }: PropsWithChildren<GroupProps>) {
  return (
    <Input.Wrapper
      role="group"
      aria-label={props.label}
      labelElement="div"
      inputWrapperOrder={['label', 'description', 'input', 'error']}
      {...props}
    >
      <Stack gap="xs" mt={props.label ? 6 : 0}>
        {children}
      </Stack>
    </Input.Wrapper>
  );
}

export function AddButton({ label = common.add, onClick }: { label?: string; onClick(): void }) {
  return (
    <Button
      className="edit-only"
      variant="default"
      size="xs"
      mr="auto"
      leftSection={<Plus size={14} />}
      onClick={onClick}
    >
      {label}
    </Button>
  );
}

interface ListProps<Item> extends GroupProps {
  field: Field<Item[] | null | undefined>;
  blank: NoInfer<Item>;
  addLabel?: string;
  ordered?: boolean;
  children(item: Field<Item>, index: number): ReactNode;
}

export function ListField<Item>({ field, blank, addLabel, ordered, children, ...group }: ListProps<Item>) {
  const items = field.value ?? [];
  const moveUp = (index: number) =>
    field.set(items.toSpliced(index - 1, 2, ...items.slice(index - 1, index + 1).reverse()));
  const button = { className: 'edit-only', variant: 'subtle', color: 'gray', mt: 4 };
  return (
    <InputGroup {...group}>
      {items.map((_, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: items have no identity but their place
        <Group key={index} gap={4} wrap="nowrap" align="flex-start">
          <Box flex={1} miw={0}>
            {children(field.at(index), index)}
          </Box>
          {ordered && (
            <ActionIcon
              {...button}
              aria-label={t.moveUp}
              disabled={index === 0}
              bg="none"
              onClick={() => moveUp(index)}
            >
              <ArrowUp size={15} />
            </ActionIcon>
          )}
          <ActionIcon {...button} aria-label={common.remove} onClick={() => field.set(items.toSpliced(index, 1))}>
            <X size={15} />
          </ActionIcon>
        </Group>
      ))}
      <AddButton label={addLabel} onClick={() => field.set([...items, blank])} />
    </InputGroup>
  );
}

type Pair = [key: string, value: string];

export function PairsField({
  field,
  label,
  description,
  keys,
}: InputProps<Record<string, string>> & { keys?: string[] }) {
  const [pairs, change] = useTyped(field, (value) => Object.entries(value ?? {}));
  const list = Field.root<Pair[]>(pairs, (next) =>
    change(next, next.length > 0 ? Object.fromEntries(next) : undefined),
  );
  return (
    <ListField field={list} blank={['', '']} label={label} description={description} error={field.error}>
      {(pair, index) => {
        const [key, value] = pair.value;
        const fault = key && pairs.findIndex(([other]) => other === key) < index ? t.repeatedKey : undefined;
        return (
          <Group gap="xs" wrap="nowrap" align="flex-start">
            <Autocomplete
              flex={1}
              aria-label={t.key}
              placeholder={t.key}
              data={keys}
              required
              ref={refusing(fault)}
              error={fault}
              value={key}
              onChange={(next) => pair.set([next, value])}
            />
            <TextInput
              flex={2}
              aria-label={t.value}
              placeholder={t.value}
              value={value}
              onChange={({ target }) => pair.set([key, target.value])}
            />
          </Group>
        );
      }}
    </ListField>
  );
}

/** A part of a document that a switch adds or takes away. */
export function OptionalFields<Value>({
  field,
  blank,
  children,
  ...props
}: PropsWithChildren<InputProps<Value> & { blank: Value }>) {
  const isOn = field.value != null;
  return (
    <>
      <Switch checked={isOn} onChange={() => field.set(isOn ? undefined : blank)} {...props} />
      {isOn && children}
    </>
  );
}
