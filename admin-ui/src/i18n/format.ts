import { language } from './words';

/** The browser's own regional forms, where they are of the page's language. */
const locale = navigator.language.startsWith(language) ? navigator.language : language;

const numbers = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });
const shortNumbers = new Intl.NumberFormat(locale, { notation: 'compact' });
const clock = { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' } as const;
const day = { month: 'short', day: 'numeric' } as const;
const timeForms = {
  clock: new Intl.DateTimeFormat(locale, clock),
  day: new Intl.DateTimeFormat(locale, day),
  second: new Intl.DateTimeFormat(locale, { ...day, ...clock, second: '2-digit' }),
  full: new Intl.DateTimeFormat(locale, { dateStyle: 'long', timeStyle: 'long' }),
};

export const formatNumber = (value: number) => numbers.format(value);

export const formatShortNumber = (value: number) => shortNumbers.format(value);

export const formatTime = (time: string | number, form: keyof typeof timeForms = 'second') =>
  timeForms[form].format(new Date(time));

export const formatMillis = (millis: number) =>
  millis < 1000 ? `${formatNumber(millis)} ms` : `${formatNumber(millis / 1000)} s`;
