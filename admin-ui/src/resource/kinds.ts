import type { ItemOf } from '@/api/queries';

export type Kind = 'channels' | 'routes' | 'topics' | 'templates' | 'contacts' | 'categories' | 'apps' | 'users';

export type Named<K extends Kind> = ItemOf<`/v1/${K}`> & { name: string };

/** In the place of a name, with which it cannot be confused: none starts with `_`. */
export const NEW = '_new';

export interface KindWords {
  help: string;
  empty: string;
  add: string;
}
