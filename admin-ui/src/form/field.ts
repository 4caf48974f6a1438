import { useState } from 'react';
import { ApiError, type Fault } from '@/api/client';

/** What an input needs. An emptied input sets `undefined`, which leaves the field out of the request. */
export interface Bound<Value> {
  readonly value: Value | null | undefined;
  readonly error: string | undefined;
  set(value: NoInfer<Value> | undefined): void;
}

/** A part of a document that is being edited, with what the server found wrong in it. */
export class Field<Value> {
  constructor(
    readonly value: Value,
    private readonly write: (value: unknown) => void,
    private readonly faults: Fault[],
    private readonly path = '',
  ) {}

  static root<Value>(value: Value, write: (value: Value) => void, error?: Error | null) {
    return new Field(value, write as (value: unknown) => void, error instanceof ApiError ? error.faults : []);
  }

  set(value: Value | undefined) {
    this.write(value);
  }

  at<Key extends keyof NonNullable<Value>>(key: Key): Field<NonNullable<Value>[Key]> {
    const { value, path } = this;
    const write = (part: unknown) =>
      this.write(Array.isArray(value) ? value.with(key as number, part) : { ...value, [key]: part });
    const step = typeof key === 'number' ? `[${key}]` : `${path && '.'}${String(key)}`;
    return new Field((value as NonNullable<Value>)?.[key], write, this.faults, path + step);
  }

  /** The same field, with `adjust` applied to whatever is written to it. */
  through(adjust: (value: Value) => Value) {
    return new Field(this.value, (value) => this.write(adjust(value as Value)), this.faults, this.path);
  }

  /** The same field, which shows `fallback` until something is written to it. */
  or(fallback: Value) {
    return new Field(this.value ?? fallback, this.write, this.faults, this.path);
  }

  /** For a shape that only the schema knows. */
  as<Other>() {
    return this as unknown as Field<Other>;
  }

  /** The faults of this field and of all within it. */
  get error() {
    const within = this.faults.filter(({ field }) =>
      [`${this.path}.`, `${this.path}[`].some((start) => `${field}.`.startsWith(start)),
    );
    return within.map(({ cause }) => cause).join('; ') || undefined;
  }
}

/**
 * For an input that holds more than its value does, such as half-typed JSON. It starts over from `show`
 * when something else changes the value.
 */
export function useTyped<Value, Typed>(field: Bound<Value>, show: (value: Value | null | undefined) => Typed) {
  const [held, hold] = useState<{ typed: Typed; json: string | undefined }>();
  const isCurrent = held && held.json === JSON.stringify(field.value);
  if (held && !isCurrent) hold(undefined);
  const change = (typed: Typed, value: Value | undefined) => {
    hold({ typed, json: JSON.stringify(value) });
    field.set(value);
  };
  return [isCurrent ? held.typed : show(field.value), change] as const;
}

/** A `ref` that keeps the input's form from being submitted while there is a `fault`. */
export const refusing = (fault: string | undefined) => (input: HTMLInputElement | HTMLTextAreaElement | null) =>
  input?.setCustomValidity(fault ?? '');
