import { Button, Stack } from '@mantine/core';
import { type ReactNode, useState } from 'react';
import { common } from '@/i18n/common';
import { Dim } from '@/ui/values';
import type { Field } from './field';
import { AddButton } from './lists';

interface Heading {
  title: string;
  note?: string;
}

interface Props<Item> {
  field: Field<Item[] | null | undefined>;
  blank: NoInfer<Item>;
  addLabel: string;
  /** Stands in for an empty title. */
  untitled: string;
  heading(item: Item): Heading;
  children(item: Field<Item>): ReactNode;
}

/** A list of large items. It can have thousands, so one that has not been opened is only a line of text. */
export function FoldedList<Item>({ field, blank, addLabel, untitled, heading, children }: Props<Item>) {
  const items = field.value ?? [];
  // Items have no identity but their place. Without this, the next one would take over a removed one's state.
  const [removals, setRemovals] = useState(0);
  const remove = (index: number) => {
    field.set(items.toSpliced(index, 1));
    setRemovals(removals + 1);
  };
  return (
    <Stack gap="xs">
      {items.map((item, index) => (
        <Folded
          // biome-ignore lint/suspicious/noArrayIndexKey: as above
          key={`${removals} ${index}`}
          {...heading(item)}
          untitled={untitled}
          isWrong={Boolean(field.at(index).error)}
        >
          {() => (
            <Stack gap="sm" py="xs">
              {children(field.at(index))}
              <Button className="edit-only" variant="default" size="xs" ml="auto" onClick={() => remove(index)}>
                {common.remove}
              </Button>
            </Stack>
          )}
        </Folded>
      ))}
      <AddButton label={addLabel} onClick={() => field.set([...items, blank])} />
    </Stack>
  );
}

function Folded({
  title,
  note,
  untitled,
  isWrong,
  children,
}: Heading & { untitled: string; isWrong: boolean; children(): ReactNode }) {
  const [isOpen, setIsOpen] = useState(!title);
  const [wasOpen, setWasOpen] = useState(isOpen);
  if (isWrong && !isOpen) setIsOpen(true);
  if (isOpen && !wasOpen) setWasOpen(true);
  return (
    <details className="well folded" open={isOpen} onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary className="prose">
        {title || untitled} <Dim>{note}</Dim>
      </summary>
      {wasOpen && children()}
    </details>
  );
}
