import { TextInput, type TextInputProps } from '@mantine/core';
import { useDebouncedCallback } from '@mantine/hooks';
import { useState } from 'react';
import { useSearchParams } from 'wouter';

/** The page's query string, which holds its filters so that a view can be shared and returned to. */
export function useUrlQuery() {
  const [params, setParams] = useSearchParams();
  const set = (key: string, value: string | string[] | null | undefined) => {
    const next = new URLSearchParams(location.search);
    next.delete(key);
    for (const item of [value].flat()) if (item) next.append(key, item);
    setParams(next, { replace: true });
  };
  return [params, set] as const;
}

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
