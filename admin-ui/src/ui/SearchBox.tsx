import { TextInput, type TextInputProps } from '@mantine/core';
import { useDebouncedCallback } from '@mantine/hooks';
import { useState } from 'react';
import { useUrlQuery } from './useUrlQuery';

/** Text that goes into the query string under `param`, once typing has paused. */
export function SearchBox({ param, ...props }: TextInputProps & { param: string }) {
  const [params, setParam] = useUrlQuery();
  const [typed, setTyped] = useState<string>();
  const commit = useDebouncedCallback((text: string) => {
    setParam(param, text);
    setTyped(undefined);
  }, 300);
  return (
    <TextInput
      type="search"
      aria-label={props.label ? undefined : props.placeholder}
      value={typed ?? params.get(param) ?? ''}
      onChange={({ target }) => {
        setTyped(target.value);
        commit(target.value);
      }}
      onBlur={commit.flush}
      {...props}
    />
  );
}
