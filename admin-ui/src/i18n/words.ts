export const languages = { en: 'English', 'zh-CN': '简体中文' };
type Language = keyof typeof languages;

const STORED = 'belfry-language';

/** Fixed for the life of the page, so that words can be plain constants. */
export const language: Language = (localStorage.getItem(STORED) ?? navigator.language).startsWith('zh')
  ? 'zh-CN'
  : 'en';

export function switchLanguage(to: string) {
  localStorage.setItem(STORED, to);
  location.reload();
}

/** The names in the braces of a phrase or a path. */
export type Placeholders<Text> = Text extends `${string}{${infer Inner}}${infer Rest}`
  ? (Inner extends `${infer Name}|${string}` ? Name : Inner) | Placeholders<Rest>
  : never;

type Values<Name extends string = string> = Record<Name, string | number>;
type Phrase<Text> = [Placeholders<Text>] extends [never] ? string : (values: Values<Placeholders<Text>>) => string;

function fill(text: string, values: Values) {
  return text.replace(/\{(.+?)\}/g, (_, inner: string) => {
    const [name = '', one, many] = inner.split('|');
    const value = values[name] ?? '';
    const shown = value.toLocaleString(language);
    return one ? `${shown} ${value === 1 ? one : many}` : shown;
  });
}

/**
 * Picks the page's language from pairs of English and Chinese. A phrase with `{name}`, or with
 * `{count|row|rows}`, becomes a function of those values.
 */
export function words<const Pairs extends Record<string, readonly [english: string, chinese: string]>>(pairs: Pairs) {
  const picked = Object.entries(pairs).map(([key, [english, chinese]]) => {
    const text = language === 'en' ? english : chinese;
    return [key, english.includes('{') ? (values: Values) => fill(text, values) : text];
  });
  return Object.fromEntries(picked) as { [Key in keyof Pairs]: Phrase<Pairs[Key][0]> };
}

/** For keys that the server may add to: one that has no phrase is shown as it is. */
export function phraseFor(phrases: Record<string, string>, key: string) {
  return (Object.hasOwn(phrases, key) && phrases[key]) || key;
}
