//! Collecting figures, and printing them as Markdown tables.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The clock that sender and receiver share.
pub fn micros_now() -> u64 {
    START.elapsed().as_micros() as u64
}

#[derive(Default)]
pub struct Latencies(Vec<u32>);

impl Latencies {
    pub fn add(&mut self, micros: u64) {
        self.0.push(micros.try_into().unwrap_or(u32::MAX));
    }

    /// In milliseconds; NaN if there are none.
    pub fn percentile(&mut self, share: f64) -> f64 {
        let Some(last) = self.0.len().checked_sub(1) else { return f64::NAN };
        f64::from(*self.0.select_nth_unstable((last as f64 * share).round() as usize).1) / 1000.0
    }

    pub fn show(&mut self, share: f64) -> String {
        millis(self.percentile(share))
    }
}

pub fn millis(value: f64) -> String {
    format!("{value:.*} ms", if value < 10.0 { 2 } else { 0 })
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}")
}

pub fn whole(value: f64) -> String {
    format!("{value:.0}")
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn table(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[&dyn Display]) {
    println!("| {} |", cells.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "));
}
