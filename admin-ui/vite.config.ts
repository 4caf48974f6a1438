import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';

const server = process.env.BELFRY_URL ?? 'http://127.0.0.1:8080';

export default defineConfig({
  plugins: [react()],
  resolve: { tsconfigPaths: true },
  build: { license: { fileName: 'licenses.txt' }, modulePreload: { polyfill: false }, chunkSizeWarningLimit: 1000 },
  server: { proxy: { '/v1': server, '/openapi.json': server, '/docs': server } },
});
