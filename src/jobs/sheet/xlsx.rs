//! Excel workbooks: one sheet, streamed cell by cell, each as the text that it stands for.

use std::fs::File;
use std::io::{self, BufReader};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::{Origin, Row, Rows, SheetError, check_row, trim, unreadable};
use crate::model::Invalid;

const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Sheets are streamed, but the other parts, above all the table of distinct texts, are held in memory.
const MAX_HELD_BYTES: u64 = 96 << 20;
/// Real workbooks stay below 30.
const MAX_PACKING_RATIO: u64 = 200;
/// A spreadsheet keeps 15 digits of a number.
const FIRST_INEXACT: f64 = 1e15;

fn damaged(cause: impl std::fmt::Display) -> SheetError {
    unreadable(format_args!("not a readable XLSX file: {cause}"))
}

pub fn read(
    file: File,
    wanted: Option<&str>,
    rows: &mut Rows<impl FnMut(Row) -> io::Result<()>>,
) -> Result<Origin, SheetError> {
    check_unpacked_size(&file)?;
    let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let shown = book
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let sheets: Vec<_> = shown.map(|sheet| sheet.name.clone()).collect();
    let is_wanted = |name: &&String| {
        wanted.is_none_or(|wanted| wanted.trim().to_lowercase() == name.trim().to_lowercase())
    };
    for sheet in sheets.iter().filter(is_wanted) {
        read_sheet(&mut book, sheet, rows)?;
        if rows.count > 0 {
            return Ok(Origin::Xlsx { sheet: sheet.clone(), sheets });
        }
    }
    Err(match wanted {
        Some(_) => Invalid::new(
            "sheet",
            format_args!("it is missing or empty; the sheets are {}", sheets.join(", ")),
        )
        .into(),
        None => unreadable("it is empty"),
    })
}

/// Goes by the sizes that the archive declares; unpacking stops at a part that exceeds its own.
fn check_unpacked_size(file: &File) -> Result<(), SheetError> {
    let limit = MAX_UNPACKED_BYTES.min(file.metadata()?.len() * MAX_PACKING_RATIO + (16 << 20));
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut unpacked, mut held) = (0u64, 0u64);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let (size, name) = (part.size(), String::from_utf8_lossy(part.name_raw()).to_lowercase());
        unpacked = unpacked.saturating_add(size);
        held = held.saturating_add(if name.contains("worksheets/") || name.contains("media/") {
            0
        } else {
            size
        });
        if unpacked > limit || held > MAX_HELD_BYTES {
            return Err(SheetError::TooLarge(
                "the workbook is too large when unpacked; save it as CSV".into(),
            ));
        }
    }
    Ok(())
}

fn read_sheet(
    book: &mut Xlsx<BufReader<File>>,
    name: &str,
    rows: &mut Rows<impl FnMut(Row) -> io::Result<()>>,
) -> Result<(), SheetError> {
    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    let (mut number, mut cells, mut bytes) = (0, Vec::new(), 0);
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        let text = cell_text(cell.get_value(), format.map_or("", |format| &format.format_code));
        if text.is_empty() {
            continue;
        }
        let (row, column) = (cell.get_position().0.saturating_add(1), cell.get_position().1 as usize);
        if row != number {
            rows.add(number, std::mem::take(&mut cells))?;
            (number, bytes) = (row, 0);
        }
        bytes += text.len();
        check_row(number, column, bytes)?;
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text;
    }
    rows.add(number, cells)
}

fn cell_text(value: &DataRef, format: &str) -> String {
    match value {
        DataRef::SharedString(text) => trim(text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => trim(text).into(),
        DataRef::Int(number) => number_text(*number as f64, format),
        DataRef::Float(number) => number_text(*number, format),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::DateTime(moment) => time_text(moment),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// Follows the parts of a number format that change the digits: leading zeros, decimals and percent.
fn number_text(number: f64, format: &str) -> String {
    if number.abs() >= FIRST_INEXACT {
        return format!("{number:E}").replace('E', "E+");
    }
    let format = format.split(';').next().unwrap_or_default();
    // What stands in quotes or brackets is a unit or a locale.
    let mask: String = format.split(['"', '[', ']']).step_by(2).collect();
    let is_percent = mask.contains('%') && !mask.contains("\\%");
    let (number, unit) = if is_percent { (number * 100.0, "%") } else { (number, "") };
    // Sums such as 0.1 + 0.2 are stored with an error in the 17th digit, which a spreadsheet hides.
    let to_15_digits = |number: f64| {
        if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
    };
    let (whole, fraction) = mask.split_once('.').unwrap_or((&mask, ""));
    let decimals = fraction.bytes().take_while(|byte| *byte == b'0').count();
    if decimals > 0 && !fraction.contains(['#', 'E']) {
        let scale = 10f64.powi(decimals.min(15) as i32);
        format!("{:.*}{unit}", decimals.min(15), to_15_digits(number * scale).round() / scale)
    } else {
        format!("{:0width$}{unit}", to_15_digits(number), width = whole.matches('0').count().min(32))
    }
}

fn time_text(moment: &ExcelDateTime) -> String {
    let seconds = (moment.as_f64() * 86_400.0).round() as i64;
    let clock = |seconds: i64| match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (hour, minute, 0) => format!("{hour:02}:{minute:02}"),
        (hour, minute, second) => format!("{hour:02}:{minute:02}:{second:02}"),
    };
    if moment.is_duration() || seconds < 86_400 {
        return clock(seconds);
    }
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    match i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second) {
        0 => format!("{year:04}-{month:02}-{day:02}"),
        of_day => format!("{year:04}-{month:02}-{day:02} {}", clock(of_day)),
    }
}
