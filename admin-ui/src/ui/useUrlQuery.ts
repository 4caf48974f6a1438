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
