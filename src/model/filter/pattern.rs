//! A compiled pattern, and what it means to match one.

use std::net::IpAddr;
use std::ops::{Bound, RangeBounds};

use ipnet::IpNet;

use super::event::{Found, Object, Scalar};

/// Matches an object if every field's rule holds and, with `$or`, one of `alternatives` does.
#[derive(Debug, Clone, Default)]
pub struct Pattern {
    pub fields: Vec<(String, Rule)>,
    pub alternatives: Vec<Pattern>,
}

#[derive(Debug, Clone)]
pub enum Rule {
    AnyOf(Vec<Test>),
    Nested(Pattern),
}

#[derive(Debug, Clone)]
pub enum Test {
    Is(Scalar<'static>),
    Text(TextTest),
    NoneOf(Vec<Test>),
    Between(Bound<f64>, Bound<f64>),
    Cidr(IpNet),
    Present,
    Absent,
}

#[derive(Debug, Clone)]
pub enum TextTest {
    Prefix(String),
    Suffix(String),
    CaselessPrefix(String),
    CaselessSuffix(String),
    Caseless(String),
    /// The literal runs before, between and after the stars.
    Wildcard(Vec<String>),
}

impl Pattern {
    pub fn matches(&self, object: &Object) -> bool {
        self.fields.iter().all(|(name, rule)| rule.holds(object.get(name)))
            && (self.alternatives.is_empty() || self.alternatives.iter().any(|other| other.matches(object)))
    }
}

impl Rule {
    fn holds(&self, found: &Found) -> bool {
        match self {
            Self::AnyOf(tests) if found.scalars.is_empty() => {
                tests.iter().any(|test| matches!(test, Test::Absent))
            }
            Self::AnyOf(tests) => {
                found.scalars.iter().any(|value| tests.iter().any(|test| test.passes(value)))
            }
            Self::Nested(pattern) if found.objects.is_empty() => pattern.matches(&Object::default()),
            Self::Nested(pattern) => found.objects.iter().any(|object| pattern.matches(object)),
        }
    }
}

impl Test {
    fn passes(&self, value: &Scalar) -> bool {
        match self {
            Self::Is(literal) => literal == value,
            Self::Text(test) => value.text().is_some_and(|text| test.passes(text)),
            Self::NoneOf(tests) => !tests.iter().any(|test| test.passes(value)),
            Self::Between(low, high) => value.float().is_some_and(|number| (*low, *high).contains(&number)),
            Self::Cidr(net) => {
                value.text().is_some_and(|text| text.parse::<IpAddr>().is_ok_and(|ip| net.contains(&ip)))
            }
            Self::Present => true,
            Self::Absent => false,
        }
    }
}

impl TextTest {
    fn passes(&self, text: &str) -> bool {
        match self {
            Self::Prefix(prefix) => text.starts_with(prefix),
            Self::Suffix(suffix) => text.ends_with(suffix),
            Self::CaselessPrefix(prefix) => begins(folded(text), folded(prefix)),
            Self::CaselessSuffix(suffix) => begins(folded(text).rev(), folded(suffix).rev()),
            Self::Caseless(other) => folded(text).eq(folded(other)),
            Self::Wildcard(runs) => fits_wildcard(text, runs),
        }
    }
}

fn folded(text: &str) -> impl DoubleEndedIterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

fn begins(mut text: impl Iterator<Item = char>, mut start: impl Iterator<Item = char>) -> bool {
    start.all(|c| text.next() == Some(c))
}

/// The leftmost place for each run is always the best one, so nothing backtracks.
fn fits_wildcard(text: &str, runs: &[String]) -> bool {
    let [first, middle @ .., last] = runs else { return runs[0] == text };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, run| Some(rest.split_once(run)?.1))).is_some()
}
