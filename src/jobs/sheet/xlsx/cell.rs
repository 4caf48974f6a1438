//! A cell as the text that it stands for.

use calamine::{DataRef, ExcelDateTime};

use crate::jobs::sheet::trim;

/// A spreadsheet keeps 15 digits of a number.
const FIRST_INEXACT: f64 = 1e15;
/// Excel's own limit.
const MAX_FORMAT_CHARS: usize = 255;

pub fn text(value: &DataRef, format: &str) -> String {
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
    let (prefix, mask) = parse_format(format);
    let (mut number, unit) = if mask.contains('%') { (number * 100.0, "%") } else { (number, "") };
    // Of powers of ten and of fractions, the number itself says more than what is shown.
    let mask = if mask.contains(['E', 'e', '/']) { String::new() } else { mask.replace('%', "") };
    let (places, decimals) = mask.split_once('.').unwrap_or((&mask, ""));
    if !mask.is_empty() {
        let scale = 10f64.powi(decimals.len().min(15) as i32);
        number = to_15_digits(number * scale).round() / scale;
    }
    let digits = to_15_digits(number.abs()).to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let width = places.find('0').map_or(0, |first| places.len() - first);
    let fixed = decimals.rfind('0').map_or(0, |last| last + 1);
    let sign = if number < 0.0 { "-" } else { "" };
    let zeros = if prefix.bytes().all(|byte| byte == b'0') { &prefix } else { "" };
    let point = if fixed > 0 || !fraction.is_empty() { "." } else { "" };
    format!("{sign}{zeros}{whole:0>width$}{point}{fraction:0<fixed$}{unit}")
}

/// Sums such as 0.1 + 0.2 are stored with an error in the 17th digit, which a spreadsheet hides.
fn to_15_digits(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}

/// Of the format for positive numbers: the literal text before the digits, and the signs that shape them.
fn parse_format(format: &str) -> (String, String) {
    let (mut prefix, mut mask) = (String::new(), String::new());
    let mut chars = format.chars().take(MAX_FORMAT_CHARS);
    while let Some(c) = chars.next() {
        let mut literal = String::new();
        match c {
            ';' => break,
            '"' => literal.extend(chars.by_ref().take_while(|c| *c != '"')),
            '\\' => literal.extend(chars.next()),
            // A colour or a locale, and padding.
            '[' => _ = chars.find(|c| *c == ']'),
            '_' | '*' => _ = chars.next(),
            '0' | '#' | '?' | '.' | '%' | 'E' | 'e' | '/' => mask.push(c),
            _ => {}
        }
        if mask.is_empty() {
            prefix += &literal;
        }
    }
    (prefix, mask)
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

#[test]
fn a_number_has_the_digits_that_a_spreadsheet_shows() {
    for (number, format, shown) in [
        (0.1 + 0.2, "General", "0.3"),
        (13800138000.0, "0.00E+00", "13800138000"),
        (1.005, "#,##0.00", "1.01"),
        (1234.567, "#,##0", "1235"),
        (1.0 / 3.0, "0%", "33%"),
        (2.5, "00.0#", "02.5"),
        (2.346, "#.##", "2.35"),
        (-0.001, "0.00", "0.00"),
        (-42.0, "0000;(0000)", "-0042"),
        (9.5, r#"_-[$€-407]* #,##0.00\ "EUR";0"#, "9.50"),
        (5.0, r#"0\%"#, "5"),
        (612345678.0, r###"0#" "##" "##" "##" "##"###, "0612345678"),
        (612345678.0, r"00\.00\.00\.00\.00", "0612345678"),
        (7400123456.0, r"\0#", "07400123456"),
    ] {
        assert_eq!(number_text(number, format), shown, "{format}");
    }
}
