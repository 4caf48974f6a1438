import { useQuery } from '@tanstack/react-query';
import { request } from '@/api/client';
import { phraseFor } from '@/i18n/words';
import { providerNames } from './providerWords';

export interface Schema {
  $ref?: string;
  type?: string | string[];
  title?: string;
  description?: string;
  format?: string;
  contentMediaType?: string;
  examples?: unknown[];
  enum?: string[];
  items?: Schema;
  oneOf?: Schema[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
}

type Components = Record<string, Schema>;

/** With every reference replaced by what it refers to. */
function resolve({ $ref, ...own }: Schema, all: Components): Schema {
  if ($ref) return resolve({ ...all[$ref.split('/').at(-1) ?? ''], ...own }, all);
  const parts = Object.entries(own.properties ?? {}).map(([name, part]) => [name, resolve(part, all)]);
  return {
    ...own,
    items: own.items && resolve(own.items, all),
    oneOf: own.oneOf?.map((choice) => resolve(choice, all)),
    properties: own.properties && Object.fromEntries(parts),
  };
}

/** Each provider type's settings, as the running server describes them. */
export function useProviders() {
  return useQuery({
    queryKey: ['providers'],
    staleTime: 'static',
    queryFn: async () => {
      const { schemas } = (await request<{ components: { schemas: Components } }>('get', '/openapi.json')).value
        .components;
      return (resolve({ $ref: 'ProviderConfig' }, schemas).oneOf ?? []) as (Schema & { title: string })[];
    },
  });
}

export const providerName = (type: string) => phraseFor(providerNames, type);

export function useProviderChoices() {
  return Object.fromEntries(useProviders().data?.map(({ title }) => [title, providerName(title)]) ?? []);
}
