import { useEffect } from 'react';
import type { AroundNavHandler } from 'wouter';
import { t } from './words';

let hasUnsaved = false;

export function useUnsavedWarning(isDirty: boolean) {
  useEffect(() => {
    if (!isDirty) return;
    const warn = (event: Event) => event.preventDefault();
    hasUnsaved = true;
    addEventListener('beforeunload', warn);
    return () => {
      hasUnsaved = false;
      removeEventListener('beforeunload', warn);
    };
  }, [isDirty]);
}

export const guardNavigation: AroundNavHandler = (navigate, to, options) => {
  const leavesPage = new URL(to, location.href).pathname !== location.pathname;
  if (leavesPage && hasUnsaved && !confirm(t.unsaved)) return;
  navigate(to, options);
  if (leavesPage) scrollTo(0, 0);
};
