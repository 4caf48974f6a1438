import { prettyJson } from '@/api/json';

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

export function curl(path: string, body: unknown) {
  return [
    `curl ${quoted(location.origin + path)}`,
    '-H "Authorization: Bearer $BELFRY_TOKEN"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(prettyJson(body))}`,
  ].join(' \\\n  ');
}
