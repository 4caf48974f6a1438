import { type Placeholders, words } from '@/i18n/words';
import { jsonIsReady, parseJson } from './json';
import type { components, paths } from './schema';

export type Schemas = components['schemas'];
export type Fault = Schemas['Invalid'];
type Method = 'get' | 'post' | 'put' | 'delete';

const t = words({ unreachable: ['The server cannot be reached.', '无法连接服务器。'] });

export class ApiError extends Error {
  constructor(
    readonly status: number,
    detail: string,
    readonly faults: Fault[] = [],
  ) {
    super(detail);
  }
}

export const hasStatus = (error: unknown, status: number) => error instanceof ApiError && error.status === status;

let csrfToken = '';

export function setCsrfToken(token: string) {
  csrfToken = token;
}

/** Leaves out what is empty, and repeats the key of a list. */
export function withQuery(path: string, query: object = {}) {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values].flat().flatMap((value) => (value == null || value === '' ? [] : [[key, String(value)]])),
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

interface RequestOptions {
  path?: Record<string, string>;
  query?: object;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export async function request<Value>(method: Method, template: string, options: RequestOptions = {}) {
  const { path, query, body, headers, signal } = options;
  const filled = template.replace(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(path?.[name] ?? ''));
  await jsonIsReady;
  const isFile = body instanceof Blob;
  const response = await fetch(withQuery(filled, query), {
    method,
    signal,
    cache: 'no-store',
    headers: {
      'content-type': `application/${isFile ? 'octet-stream' : 'json'}`,
      'x-csrf-token': csrfToken,
      ...headers,
    },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => Promise.reject(new ApiError(0, t.unreachable)));
  const isJson = response.headers.get('content-type')?.includes('json');
  const value = isJson ? parseJson(await response.text()) : undefined;
  if (!response.ok) {
    const problem = value as Schemas['Problem'] | undefined;
    throw new ApiError(response.status, problem?.detail ?? `HTTP ${response.status}`, problem?.errors);
  }
  return { value: value as Value, etag: response.headers.get('etag') ?? '' };
}

export type PathFor<M extends Method> = {
  [P in keyof paths]: paths[P][M] extends { responses: unknown } ? P : never;
}[keyof paths];

type JsonOf<Part> = Part extends { content: { 'application/json': infer Json } } ? Json : undefined;

export type Reply<M extends Method, P extends keyof paths> = paths[P][M] extends { responses: infer Responses }
  ? JsonOf<Responses[Exclude<keyof Responses, 'default'>]>
  : never;

export interface Options<M extends Method, P extends keyof paths> {
  path?: Record<Placeholders<P>, string>;
  query?: paths[P][M] extends { parameters: { query?: infer Query } } ? Query & object : never;
  body?: paths[P][M] extends { requestBody?: infer Body } ? JsonOf<Body> | File : never;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const typed =
  <M extends Method>(method: M) =>
  async <P extends PathFor<M>>(path: P, options?: Options<M, P>) =>
    (await request<Reply<M, P>>(method, path, options)).value;

/** Calls whose paths, parameters and replies are checked against the OpenAPI document. */
export const api = { get: typed('get'), post: typed('post'), put: typed('put'), delete: typed('delete') };
