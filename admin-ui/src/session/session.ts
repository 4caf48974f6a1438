import { useQuery } from '@tanstack/react-query';
import { api, type Schemas, setCsrfToken } from '@/api/client';
import { queryClient, SESSION_KEY } from '@/api/queries';

type Session = Schemas['SessionState'];

function withCsrfToken(session: Session) {
  setCsrfToken(session.signed_in?.csrf_token ?? '');
  return session;
}

export function useSession() {
  return useQuery({
    queryKey: SESSION_KEY,
    queryFn: ({ signal }) => api.get('/v1/session', { signal }).then(withCsrfToken),
    refetchOnMount: false,
  });
}

export function enterSession(session: Session) {
  queryClient.setQueryData(SESSION_KEY, withCsrfToken(session));
}

export async function signIn(body: Schemas['SignIn']) {
  const session = await api.post('/v1/session', { body });
  // What is cached may be another person's.
  queryClient.removeQueries({ type: 'inactive' });
  enterSession(session);
}

/** Only decides what is offered. The server decides what is allowed. */
export function useAbilities() {
  const person = useSession().data?.signed_in;
  const configure = person?.role === 'admin';
  const operate = configure || person?.role === 'operator';
  const seeAll = person?.apps === null;
  return { configure, operate, seeAll };
}

export type Ability = keyof ReturnType<typeof useAbilities>;
