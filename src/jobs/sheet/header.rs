//! Finds the row that names the columns, and reads the rows below it by those names.

use std::cmp::Reverse;
use std::collections::HashSet;

use calamine::CellErrorType;

use super::{Origin, Row};
use crate::model::Invalid;

/// The header is among this many first rows that are not empty.
pub const HEAD_ROWS: usize = 20;

#[derive(Debug, Clone)]
pub struct Header {
    /// How many rows stand above the data, itself included.
    pub height: usize,
    /// By column; empty for one without a name.
    keys: Vec<String>,
    origin: Origin,
}

impl Header {
    /// The row with the most names. Titles and export details above it have fewer.
    pub fn guess(rows: &[Row], origin: &Origin) -> Result<Self, Invalid> {
        Self::best(rows, origin, |_| true)
            .ok_or_else(|| Invalid::new("file", "it needs a row that names the columns"))
    }

    /// The header that has `column`, and that column's position. Knowing one name settles any doubt.
    pub fn with_column(rows: &[Row], origin: &Origin, column: &str) -> Result<(Self, usize), Invalid> {
        let has_it = |row: &Row| row.cells.iter().any(|cell| is_name(cell) && same_name(cell, column));
        let header = Self::best(rows, origin, has_it).map_or_else(|| Self::guess(rows, origin), Ok)?;
        header.locate(column).map(|position| (header, position))
    }

    fn best(rows: &[Row], origin: &Origin, is_candidate: impl Fn(&Row) -> bool) -> Option<Self> {
        let count = |row: &Row| row.cells.iter().filter(|cell| is_name(cell)).collect::<HashSet<_>>().len();
        let counts: Vec<_> = rows.iter().take(HEAD_ROWS).map(count).collect();
        // A title has as many names as the header of a single column, but no data right below it.
        let tops_one_column =
            |index: usize| index <= 2 && counts[index] == 1 && counts.get(index + 1) == Some(&0);
        let candidates = (0..counts.len()).filter(|index| counts[*index] > 0 && is_candidate(&rows[*index]));
        let index =
            candidates.max_by_key(|index| (counts[*index], tops_one_column(*index), Reverse(*index)))?;
        let mut keys = Vec::<String>::new();
        for name in rows[index].cells.iter().map(|cell| key(cell)) {
            let mut spellings =
                std::iter::once(name.clone()).chain((2..).map(|count| format!("{name}_{count}")));
            keys.extend(spellings.find(|key| key.is_empty() || !keys.contains(key)));
        }
        Some(Self { height: index + 1, keys, origin: origin.clone() })
    }

    pub fn names(&self) -> Vec<String> {
        self.keys.iter().filter(|key| !key.is_empty()).cloned().collect()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.keys.iter().position(|known| *known == name);
        exact
            .or_else(|| self.keys.iter().position(|known| same_name(known, name)))
            .filter(|index| !self.keys[*index].is_empty())
    }

    pub fn locate(&self, name: &str) -> Result<usize, Invalid> {
        self.position(name).ok_or_else(|| {
            let place = match &self.origin {
                Origin::Xlsx { sheet, sheets } if sheets.len() > 1 => {
                    format!("the sheet {sheet} (upload with ?sheet= for another)")
                }
                _ => "the file".into(),
            };
            Invalid::new("", format_args!("there is no such column; {place} has {}", self.names().join(", ")))
        })
    }

    /// Spells a column's name as `name` does, so that `{{ firstName }}` finds "First name".
    pub fn respell(&mut self, name: &str) {
        if let Some(position) = self.position(name) {
            self.keys[position] = name.into();
        }
    }

    /// Each named column with the row's value in it.
    pub fn fields<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (&'a str, &'a str)> {
        let named = self.keys.iter().enumerate().filter(|(_, key)| !key.is_empty());
        named.map(|(position, key)| (key.as_str(), row.cell(position)))
    }

    /// Why the row's values cannot be trusted, if so.
    pub fn check(&self, row: &Row) -> Result<(), String> {
        // Beside a table in XLSX there may be notes. In CSV, an unquoted separator has shifted the row.
        if self.origin == Origin::Csv && row.cells.iter().skip(self.keys.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than the header; put a value that holds the separator in quotes".into()
            );
        }
        self.fields(row).try_for_each(|(key, cell)| match cell {
            _ if cell.starts_with('#') && cell.parse::<CellErrorType>().is_ok() => {
                Err(format!("{key}: {cell} is the error of a formula"))
            }
            _ if has_lost_digits(cell) => Err(format!("{key}: a spreadsheet has rounded this number to {cell}; format the column as text and enter it again")),
            _ => Ok(()),
        })
    }
}

impl Row {
    pub fn cell(&self, position: usize) -> &str {
        self.cells.get(position).map_or("", String::as_str)
    }
}

/// Not a number, a date, a phone number or a mail address.
fn is_name(cell: &str) -> bool {
    cell.chars().any(char::is_alphabetic) && !cell.contains('@') && !has_lost_digits(cell)
}

/// "First Name " is `first_name`.
fn key(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}

fn same_name(left: &str, right: &str) -> bool {
    key(left).replace('_', "") == key(right).replace('_', "")
}

/// Such as `1.38E+10`. Spreadsheets do this to long numbers only.
fn has_lost_digits(cell: &str) -> bool {
    let Some((mantissa, exponent)) = cell.split_once('+') else { return false };
    let is_number = |digits: &str| digits.replace(',', ".").parse::<f64>().is_ok();
    mantissa.strip_suffix(['E', 'e']).is_some_and(is_number)
        && exponent.parse::<u16>().is_ok_and(|exponent| exponent >= 6)
}
