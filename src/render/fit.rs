//! Shortens text to a provider's limit.

use super::{Dialect, Document};

#[derive(Debug, Clone, Copy)]
pub enum Limit {
    Bytes(usize),
    /// In UTF-16 units, which is the most that any vendor makes of "characters".
    Chars(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fitted<T> {
    pub value: T,
    pub shortened: bool,
}

impl Limit {
    pub fn allows(self, text: &str) -> bool {
        match self {
            Self::Bytes(limit) => text.len() <= limit,
            Self::Chars(limit) => text.len() <= limit || text.encode_utf16().nth(limit).is_none(),
        }
    }

    /// Plain text, cut with an ellipsis if it must be.
    pub fn shorten(self, text: &str) -> Fitted<String> {
        Document::plain(text).write_within(&super::dialect::PLAIN, self)
    }

    fn most_bytes(self) -> usize {
        match self {
            Self::Bytes(limit) => limit,
            Self::Chars(limit) => limit * 3,
        }
    }
}

impl Document {
    /// What `build` makes of the longest start of the document that it takes. It measures the finished
    /// thing, so escapes and markup count. `limit` only bounds the search; `None` if nothing at all fits.
    pub fn fit<T>(&self, limit: Limit, build: impl Fn(&Document) -> Option<T>) -> Option<Fitted<T>> {
        // A link whose label is its URL counts twice, and is written once.
        let (size, most) = (self.size(), limit.most_bytes() * 2);
        if size <= most
            && let Some(value) = build(self)
        {
            return Some(Fitted { value, shortened: false });
        }
        let (mut value, mut fits, mut too_long) = (build(&self.cut(0))?, 0, size.min(most));
        while too_long - fits > 1 {
            let keep = fits.midpoint(too_long);
            match build(&self.cut(keep)) {
                Some(longer) => (value, fits) = (longer, keep),
                None => too_long = keep,
            }
        }
        Some(Fitted { value, shortened: true })
    }

    pub fn write_within(&self, dialect: &Dialect, limit: Limit) -> Fitted<String> {
        let fitted =
            self.fit(limit, |document| Some(dialect.write(document)).filter(|text| limit.allows(text)));
        fitted.unwrap_or(Fitted { value: String::new(), shortened: true })
    }
}
