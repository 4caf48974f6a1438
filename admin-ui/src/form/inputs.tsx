import { NativeSelect, NumberInput, PasswordInput, Switch, Textarea, TextInput } from '@mantine/core';
import { parseJson, prettyJson } from '@/api/json';
import { common } from '@/i18n/common';
import { type Bound, refusing, useTyped } from './field';
import { t } from './words';

export interface InputProps<Value> {
  field: Bound<Value>;
  label?: string;
  'aria-label'?: string;
  description?: string;
  placeholder?: string;
  required?: boolean;
  autoFocus?: boolean;
  autoComplete?: string;
}

const asText = <Value extends string>(field: Bound<Value>) => ({
  value: field.value ?? '',
  error: field.error,
  onChange: ({ target }: { target: { value: string } }) => field.set((target.value as Value) || undefined),
});

const CODE = {
  spellCheck: false,
  styles: { input: { fontFamily: 'var(--mantine-font-family-monospace)', fontSize: 13 } },
};

export function TextField({ field, ...props }: InputProps<string> & { type?: 'time'; pattern?: string }) {
  return <TextInput autoComplete="off" {...asText(field)} {...props} />;
}

export function NewNameField(props: InputProps<string>) {
  return (
    <TextField label={common.name} description={t.nameRule} pattern="[A-Za-z0-9][\w.@\-]{0,63}" required {...props} />
  );
}

export function SecretField({ field, ...props }: InputProps<string>) {
  const toggle = { 'aria-label': t.showSecret };
  return (
    <PasswordInput
      // Typing then replaces a stored secret's mask, and does not add to it.
      onFocus={({ target }) => target.select()}
      autoComplete="new-password"
      visibilityToggleButtonProps={toggle}
      {...asText(field)}
      {...props}
    />
  );
}

export function LongTextField({ field, code, ...props }: InputProps<string> & { code?: boolean }) {
  return <Textarea autosize minRows={4} maxRows={18} {...(code && CODE)} {...asText(field)} {...props} />;
}

export function NumberField({ field, ...props }: InputProps<number> & { allowDecimal?: boolean }) {
  const [typed, change] = useTyped<number, number | string>(field, (value) => value ?? '');
  return (
    <NumberInput
      hideControls
      allowNegative={false}
      allowDecimal={false}
      value={typed}
      error={field.error}
      onChange={(next) => change(next, next === '' ? undefined : Number(next))}
      {...props}
    />
  );
}

export function SwitchField({ field, ...props }: InputProps<boolean>) {
  return (
    <Switch
      checked={field.value ?? false}
      error={field.error}
      onChange={({ target }) => field.set(target.checked)}
      {...props}
    />
  );
}

interface ChoiceProps<Value extends string> extends InputProps<Value> {
  /** Labels by value, or values that are their own labels. */
  choices: NoInfer<Record<Value, string> | Value[]>;
  /** The label for choosing none. */
  unset?: string;
}

export function ChoiceField<Value extends string>({ field, choices, unset, ...props }: ChoiceProps<Value>) {
  const pairs = Array.isArray(choices)
    ? choices.map((value) => [value, value] as const)
    : Object.entries<string>(choices);
  const data = [...(unset === undefined ? [] : [['', unset] as const]), ...pairs];
  return <NativeSelect data={data.map(([value, label]) => ({ value, label }))} {...asText(field)} {...props} />;
}

/** A time, typed on the browser's own clock. */
export function TimeField({ field, ...props }: InputProps<string>) {
  const [typed, change] = useTyped(field, (time) => {
    const date = new Date(time ?? Number.NaN);
    return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19) ?? '';
  });
  return (
    <TextInput
      type="datetime-local"
      step={1}
      max="9999-12-31T00:00"
      value={typed}
      error={field.error}
      onChange={({ target }) => change(target.value, new Date(target.value).toJSON() ?? undefined)}
      {...props}
    />
  );
}

function readJson(text: string) {
  try {
    return { value: text.trim() ? parseJson(text) : undefined };
  } catch (error) {
    return { fault: t.notJson({ cause: (error as Error).message }) };
  }
}

export function JsonField({ field, ...props }: InputProps<unknown>) {
  const [text, change] = useTyped(field, prettyJson);
  const { fault } = readJson(text);
  return (
    <Textarea
      autosize
      minRows={2}
      maxRows={18}
      ref={refusing(fault)}
      value={text}
      error={fault ?? field.error}
      onChange={({ target }) => {
        const read = readJson(target.value);
        change(target.value, read.fault ? field.value : read.value);
      }}
      {...CODE}
      {...props}
    />
  );
}

/** A short list on one line, in which an item can repeat. */
export function CommaListField<Item>({ field, read, ...props }: InputProps<Item[]> & { read(text: string): Item }) {
  const [text, change] = useTyped(field, (items) => items?.join(', ') ?? '');
  const items = (typed: string) =>
    typed
      .split(/[\s,，]+/)
      .filter(Boolean)
      .map(read);
  return (
    <TextInput
      value={text}
      error={field.error}
      onChange={({ target }) => change(target.value, items(target.value))}
      {...props}
    />
  );
}
