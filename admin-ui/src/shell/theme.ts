import { type CSSVariablesResolver, createTheme } from '@mantine/core';
import { common } from '@/i18n/common';

const closeButtonProps = { 'aria-label': common.close };

export const theme = createTheme({
  primaryColor: 'indigo',
  primaryShade: 8,
  defaultRadius: 'md',
  cursorType: 'pointer',
  respectReducedMotion: true,
  fontFamily: 'Inter, system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif',
  headings: { fontWeight: '600', sizes: { h1: { fontSize: '1.375rem' }, h2: { fontSize: '0.9375rem' } } },
  colors: {
    dark: [
      '#e4e4e9',
      '#c2c3cb',
      '#a0a2ad',
      '#747682',
      '#35373f',
      '#2a2c33',
      '#1f2026',
      '#17181c',
      '#111215',
      '#0b0c0e',
    ],
  },
  components: {
    Text: { defaultProps: { size: 'sm' } },
    Anchor: { defaultProps: { size: 'sm' } },
    Badge: { defaultProps: { variant: 'default', radius: 'sm', tt: 'none', fw: 500 } },
    InputWrapper: { defaultProps: { inputWrapperOrder: ['label', 'input', 'error', 'description'] } },
    Combobox: { defaultProps: { shadow: 'md' } },
    Menu: { defaultProps: { shadow: 'md' } },
    Modal: { defaultProps: { closeButtonProps } },
    Drawer: { defaultProps: { closeButtonProps } },
    Notification: { defaultProps: { closeButtonProps, withBorder: true } },
  },
});

/** The library's own greys and reds fall short of WCAG AA. */
export const variables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    '--mantine-color-text': '#1a1b20',
    '--mantine-color-dimmed': '#5f6470',
    '--mantine-color-placeholder': '#6f7480',
    '--mantine-color-error': '#c92a2a',
    '--canvas': '#f8f9fb',
    '--line': '#e6e8ec',
  },
  dark: {
    '--mantine-color-placeholder': '#8a8c98',
    '--mantine-color-error': '#ff8787',
    '--mantine-color-anchor': '#91a7ff',
    '--canvas': '#111215',
    '--line': '#2a2c33',
  },
});
