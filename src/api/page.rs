//! Lists, a page at a time.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{Invalid, require};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From up to `size + 1` items, each with its cursor. The extra one only shows that there are more.
    pub fn of<C: ToString>(found: impl IntoIterator<Item = (C, T)>, size: usize) -> Self {
        let mut found = found.into_iter();
        let (cursors, items): (Vec<C>, _) = found.by_ref().take(size).unzip();
        Self { items, next: found.next().and(cursors.last()).map(C::to_string) }
    }
}

/// The size that a request's `limit` asks for.
pub fn page_size(limit: Option<u32>) -> Result<usize, Invalid> {
    let size = limit.unwrap_or(100) as usize;
    require((1..=1000).contains(&size), "limit", "must be from 1 to 1000")?;
    Ok(size)
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

pub fn parse_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>, Invalid> {
    let parsed = cursor.map(str::parse).transpose();
    parsed.map_err(|_| Invalid::new("cursor", "expected the `next` of an earlier page"))
}

/// The position that a cursor stands for, in a list that goes from the highest number down.
pub fn position_before(cursor: Option<&str>) -> Result<i64, Invalid> {
    Ok(parse_cursor(cursor)?.unwrap_or(i64::MAX))
}
