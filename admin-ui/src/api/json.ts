declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

/** Older browsers lack what keeps a number's digits. */
export const jsonIsReady: Promise<unknown> = Object.hasOwn(JSON, 'rawJSON')
  ? Promise.resolve()
  : import('./jsonPolyfill');

/** A double holds any number of 15 digits. */
const ALWAYS_EXACT = /^[-\d.]{1,15}$/;

/** Finds every number that is not of that form, and some text too. */
const MAYBE_INEXACT = /(^|[\s:,[])([-\d.]{16}|[-\d.]+e)/i;

function keepDigits(_key: string, value: unknown, context?: { source?: string }) {
  const source = context?.source;
  const loses = typeof value === 'number' && source && !ALWAYS_EXACT.test(source) && source !== String(value);
  return loses ? JSON.rawJSON(source) : value;
}

/** A number that a double would change becomes an opaque value, which `JSON.stringify` writes as it was read. */
export const parseJson = (text: string): unknown => JSON.parse(text, MAYBE_INEXACT.test(text) ? keepDigits : undefined);

export const prettyJson = (value: unknown) => (value === undefined ? '' : JSON.stringify(value, null, 2));
