//! History as CSV, in which no cell can run as a formula.

use super::DeliverySummary;

type Cell = fn(&DeliverySummary) -> String;

fn or_empty(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

const COLUMNS: [(&str, Cell); 16] = [
    ("id", |row| row.id.to_string()),
    ("message_id", |row| row.message_id.to_string()),
    ("created_at", |row| row.created_at.to_string()),
    ("finished_at", |row| or_empty(&row.finished_at)),
    ("app", |row| row.app.to_string()),
    ("target", |row| row.target.to_string()),
    ("channel", |row| or_empty(&row.channel)),
    ("to", |row| or_empty(&row.to)),
    ("contact", |row| or_empty(&row.contact)),
    ("status", |row| row.status.as_str().into()),
    ("reason", |row| or_empty(&row.reason)),
    ("tries", |row| row.tries.to_string()),
    ("type", |row| or_empty(&row.event_type)),
    ("tags", |row| {
        row.tags.iter().map(|(key, value)| format!("{key}:{value}")).collect::<Vec<_>>().join(" ")
    }),
    ("template", |row| or_empty(&row.template)),
    ("preview", |row| or_empty(&row.preview)),
];

/// With a byte order mark, without which Excel garbles all but ASCII.
pub fn csv_header() -> Vec<u8> {
    format!("\u{feff}{}\r\n", COLUMNS.map(|(name, _)| name).join(",")).into_bytes()
}

pub fn csv_rows(rows: &[DeliverySummary]) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for row in rows {
        writer.write_record(COLUMNS.map(|(_, cell)| as_text(&cell(row)))).expect("memory takes any write");
    }
    writer.into_inner().expect("memory takes any write")
}

/// Puts an apostrophe before a formula's first sign. A spreadsheet that expects another separator starts
/// a cell after a semicolon, a tab or a line break too.
fn as_text(cell: &str) -> String {
    let mut text = String::with_capacity(cell.len());
    let mut may_start_cell = true;
    for c in cell.chars() {
        if may_start_cell && "=+-@＝＋－＠".contains(c) {
            text.push('\'');
        }
        text.push(c);
        let is_skipped = c.is_whitespace() || c.is_control() || c == '"';
        may_start_cell = ";\t\r\n".contains(c) || (may_start_cell && is_skipped);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_defused_wherever_a_cell_could_start() {
        for (cell, text) in [
            ("=1+1", "'=1+1"),
            (" \t@SUM(A1)", " \t'@SUM(A1)"),
            ("a;=b\n\"-c", "a;'=b\n\"'-c"),
            ("＝1", "'＝1"),
            ("li@example.com - 1+1=2", "li@example.com - 1+1=2"),
        ] {
            assert_eq!(as_text(cell), text);
        }
    }
}
