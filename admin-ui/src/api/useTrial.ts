import { useDebouncedValue } from '@mantine/hooks';
import { keepPreviousData, useQuery } from '@tanstack/react-query';
import { api, type Options, type PathFor } from './client';
import { parseJson } from './json';

/** A POST that changes nothing, made again whenever typing pauses. */
export function useTrial<P extends PathFor<'post'>>(path: P, options: Options<'post', P>) {
  const [settled] = useDebouncedValue(JSON.stringify(options), 250);
  return useQuery({
    queryKey: [path, settled],
    queryFn: ({ signal }) => api.post(path, { ...(parseJson(settled) as typeof options), signal }),
    placeholderData: keepPreviousData,
  });
}
