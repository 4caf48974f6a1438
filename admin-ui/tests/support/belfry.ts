import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';

export type Belfry = Awaited<ReturnType<typeof startBelfry>>;

/** The real binary, on a free loopback port and an empty data folder. */
export async function startBelfry() {
  const folder = mkdtempSync(join(tmpdir(), 'belfry-ui-'));
  const env = { BELFRY_LISTEN: '127.0.0.1:0', BELFRY_DATA_DIR: folder, BELFRY_LOG: 'error' };
  const binary = resolve(process.env.BELFRY_BIN ?? '../target/debug/belfry');
  const child = spawn(binary, ['serve'], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(child, 'exit');
  const url = await new Promise<string>((found, failed) => {
    createInterface(child.stdout).on('line', (line) => {
      const address = line.match(/http:\/\/127\.0\.0\.1:\d+/);
      if (address) found(address[0]);
    });
    ended.then(() => failed(new Error('Belfry ended before it listened')), failed);
  });
  const token = readFileSync(join(folder, 'admin-token'), 'utf8').trim();

  /** A string is sent as it is. Any answer but a success throws. */
  async function call(method: string, path: string, body?: unknown) {
    const response = await fetch(url + path, {
      method,
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  return {
    url,
    token,
    get: (path: string) => call('GET', path),
    put: (path: string, body: unknown) => call('PUT', path, body),
    post: (path: string, body?: unknown) => call('POST', path, body),
    async stop() {
      child.kill('SIGKILL');
      await ended;
      rmSync(folder, { recursive: true });
    },
  };
}
