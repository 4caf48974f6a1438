import { defineConfig } from '@playwright/test';
import tests from '../playwright.config';

export default defineConfig(tests, { testDir: '.', testMatch: 'pages.ts', reporter: 'dot', timeout: 600_000 });
