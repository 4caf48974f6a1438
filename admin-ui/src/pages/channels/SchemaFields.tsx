import { NativeSelect } from '@mantine/core';
import type { Field } from '@/form/field';
import {
  ChoiceField,
  CommaListField,
  JsonField,
  LongTextField,
  NumberField,
  SecretField,
  SwitchField,
  TextField,
} from '@/form/inputs';
import { InputGroup, PairsField } from '@/form/lists';
import { common } from '@/i18n/common';
import { phraseFor } from '@/i18n/words';
import { Disclosure } from '@/ui/Page';
import type { Schema } from './providers';
import { fieldLabels } from './providerWords';
import { t } from './words';

interface Props {
  schema: Schema;
  field: Field<unknown>;
}

/** More optional fields than this are folded away. */
const ALWAYS_SHOWN = 3;

const typeOf = (schema: Schema | boolean | undefined) =>
  typeof schema === 'object' ? [schema.type].flat().find((type) => type !== 'null') : undefined;

/** The inputs for an object's properties, chosen from its JSON schema. */
export function SchemaFields({ schema, field }: Props) {
  const parts = Object.entries(schema.properties ?? {}).filter(([, part]) => part.enum?.length !== 1);
  const inputs = (required: boolean) =>
    parts
      .filter(([name]) => Boolean(schema.required?.includes(name)) === required)
      .map(([name, part]) => (
        <SchemaField
          key={name}
          name={name}
          schema={part}
          field={field.as<Record<string, unknown>>().at(name)}
          required={required}
        />
      ));
  const optional = inputs(false);
  return (
    <>
      {inputs(true)}
      {optional.length > ALWAYS_SHOWN ? <Disclosure label={common.advanced}>{optional}</Disclosure> : optional}
    </>
  );
}

function SchemaField({ name, schema, field, required }: Props & { name: string; required: boolean }) {
  const heading = { label: phraseFor(fieldLabels, name), description: schema.description?.replaceAll('`', '') };
  const props = { ...heading, required, placeholder: schema.examples?.map(String)[0] };
  if (schema.enum)
    return <ChoiceField field={field.as<string>()} choices={schema.enum} unset={common.default} {...props} />;
  if (schema.oneOf) return <Alternatives schema={schema} field={field} {...heading} />;
  if (schema.properties) {
    return (
      <InputGroup {...heading}>
        <Nested schema={schema} field={field} />
      </InputGroup>
    );
  }
  if (typeOf(schema.additionalProperties) === 'string')
    return <PairsField field={field.as<Record<string, string>>()} {...heading} />;
  if (typeOf(schema.items) === 'integer') {
    return <CommaListField field={field.as<unknown[]>()} read={(text) => Number(text) || text} {...props} />;
  }
  switch (typeOf(schema)) {
    case 'boolean':
      return <SwitchField field={field.as<boolean>()} {...heading} />;
    case 'integer':
      return <NumberField field={field.as<number>()} {...props} />;
    case 'string':
      if (schema.contentMediaType) return <LongTextField field={field.as<string>()} code {...props} />;
      if (schema.format === 'password') return <SecretField field={field.as<string>()} {...props} />;
      return <TextField field={field.as<string>()} {...props} />;
    default:
      return <JsonField field={field} {...props} />;
  }
}

function Nested(props: Props) {
  return (
    <div className="nested">
      <SchemaFields {...props} />
    </div>
  );
}

/** One of some fixed words, or else an object. */
function Alternatives({ schema, field, ...heading }: Props & { label: string; description?: string }) {
  const fixed = schema.oneOf?.flatMap((choice) => choice.enum ?? []) ?? [];
  const object = schema.oneOf?.find((choice) => choice.properties);
  const isObject = typeof field.value === 'object';
  return (
    <>
      <NativeSelect
        data={[...fixed, ...(object ? [t.custom] : [])]}
        value={isObject ? t.custom : String(field.value ?? fixed[0])}
        error={isObject ? undefined : field.error}
        onChange={({ target }) => field.set(target.value === t.custom ? {} : target.value)}
        {...heading}
      />
      {isObject && object && <Nested schema={object} field={field} />}
    </>
  );
}
