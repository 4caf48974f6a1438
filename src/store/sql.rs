//! A statement and its arguments. Its text comes from `&'static str` alone, so no input can reach it.

use super::Value;

#[derive(Debug, Clone, Default)]
pub struct Sql {
    pub(super) text: String,
    pub(super) args: Vec<Value>,
}

/// `sql!("SELECT a FROM t WHERE b = ? AND c = ?", b, c)`
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::store::Sql::new($text)$(.bind($arg))*
    };
}

/// `values![a, b, c]`: one row for an insert.
#[macro_export]
macro_rules! values {
    ($($value:expr),+ $(,)?) => {
        [$($crate::store::Value::from($value)),+]
    };
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self::default().push(text)
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push_str(text);
        self
    }

    /// Supplies the value of the next `?`.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.args.push(value.into());
        self
    }

    pub fn append(mut self, other: Sql) -> Self {
        self.text.push_str(&other.text);
        self.args.extend(other.args);
        self
    }

    /// Appends `(?, ?, …)`, padded with repeats to a power of two so that few statements get prepared.
    pub fn list<T: Into<Value>>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        let start = self.args.len();
        self.args.extend(values.into_iter().map(Into::into));
        let filler = self.args[start..].last().cloned().unwrap_or(Value::Null);
        let length = (self.args.len() - start).next_power_of_two();
        self.args.resize(start + length, filler);
        self.push_placeholders(length);
        self
    }

    pub(super) fn push_placeholders(&mut self, count: usize) {
        self.text.push_str("(?");
        self.text.extend(std::iter::repeat_n(",?", count - 1));
        self.text.push(')');
    }
}
