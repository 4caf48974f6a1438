import type { ComponentType } from 'react';
import { useParams } from 'wouter';

/** The page at `/KIND` and at `/KIND/NAME`. */
export function resourcePage(List: ComponentType, Editor: ComponentType<{ name: string }>) {
  return function ResourcePage() {
    const { name } = useParams();
    return name ? <Editor name={name} /> : <List />;
  };
}
