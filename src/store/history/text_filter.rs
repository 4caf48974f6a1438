//! A Bloom filter of every five bytes in a row of a block's text. A block that lacks one of a phrase's
//! cannot hold the phrase.
//!
//! It is stored in parts, so that a search reads one page of it. The hash and the layout must never change.

use std::collections::BTreeSet;

use crate::model::search::Phrase;
use crate::store::{Conn, OnConflict, Result};
use crate::{sql, values};

/// Shorter runs of digits are in every block.
const GRAM_BYTES: usize = 5;
const PARTS: usize = 16;
/// A part then fits one SQLite page, and can be halved six times.
const PART_WORDS: usize = 7 << 6;
/// A part is halved while at most this share of its bits would be set: about one false match in 40.
const SPARSE: f64 = 0.25;
/// A fuller part would rule out too little to be worth its page.
const USELESS: f64 = 0.9;
const MOST_LOOKUPS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Gram(u64);

impl Gram {
    /// ASCII case makes no difference.
    fn all_in(text: &[u8]) -> impl Iterator<Item = Self> {
        let slide = |window: &mut u64, byte: &u8| {
            *window = (*window << 8 | u64::from(byte.to_ascii_lowercase())) & ((1 << (8 * GRAM_BYTES)) - 1);
            let product = u128::from(*window) * 0x9e37_79b9_7f4a_7c15;
            Some(Self(product as u64 ^ (product >> 64) as u64))
        };
        text.iter().scan(0, slide).skip(GRAM_BYTES - 1)
    }

    fn part(self) -> usize {
        (self.0 >> 18) as usize % PARTS
    }

    /// Modulo the length of a part that has been halved.
    fn word(self) -> usize {
        (((self.0 >> 32) * PART_WORDS as u64) >> 32) as usize
    }

    fn mask(self) -> u64 {
        1 << (self.0 & 63) | 1 << (self.0 >> 6 & 63) | 1 << (self.0 >> 12 & 63)
    }

    fn is_missing_from(self, word: &[u8]) -> bool {
        word.first_chunk().is_some_and(|word| u64::from_le_bytes(*word) & self.mask() != self.mask())
    }
}

#[derive(Debug)]
pub(super) struct TextFilter(Box<[[u64; PART_WORDS]; PARTS]>);

impl Default for TextFilter {
    fn default() -> Self {
        Self(Box::new([[0; PART_WORDS]; PARTS]))
    }
}

fn density(words: &[u64]) -> f64 {
    f64::from(words.iter().map(|word| word.count_ones()).sum::<u32>()) / (words.len() * 64) as f64
}

fn shrunk(words: &[u64]) -> Vec<u8> {
    let (low, high) = words.split_at(words.len() / 2);
    let halved: Vec<_> = low.iter().zip(high).map(|(low, high)| low | high).collect();
    if low.len() == high.len() && density(&halved) <= SPARSE {
        return shrunk(&halved);
    }
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl TextFilter {
    pub fn add(&mut self, text: &[u8]) {
        Gram::all_in(text).for_each(|gram| self.0[gram.part()][gram.word()] |= gram.mask());
    }

    /// The parts that are worth storing, each with its number.
    pub fn into_parts(self) -> Vec<(usize, Vec<u8>)> {
        let useful = self.0.iter().enumerate().filter(|(_, words)| density(*words) < USELESS);
        useful.map(|(part, words)| (part, shrunk(words))).collect()
    }
}

impl Conn {
    pub(super) async fn put_text_filter(&mut self, block: i64, parts: &[(usize, Vec<u8>)]) -> Result<()> {
        let rows = parts.iter().map(|(part, bits)| values![block, part, &bits[..]]).collect();
        self.insert("block_texts (block, part, bits)", rows, OnConflict::Skip).await.map(drop)
    }

    /// Those of `blocks` that may hold `phrase`, which includes those without a filter.
    pub(super) async fn narrow_by_text(
        &mut self,
        mut blocks: BTreeSet<i64>,
        phrase: &Phrase,
    ) -> Result<BTreeSet<i64>> {
        let grams: Vec<_> = Gram::all_in(phrase.as_str().as_bytes()).collect();
        // From the end, where a phrase tends to have its name or number.
        for gram in grams.iter().rev().step_by(grams.len().div_ceil(MOST_LOOKUPS).max(1)) {
            let select = sql!(
                "SELECT block, SUBSTR(bits, ? % LENGTH(bits) + 1, 8) FROM block_texts WHERE part = ? AND block IN ",
                gram.word() * size_of::<u64>(),
                gram.part()
            );
            let words: Vec<(i64, Vec<u8>)> =
                self.all_in(select, &Vec::from_iter(blocks.iter().copied()), "").await?;
            for (block, _) in words.iter().filter(|(_, word)| gram.is_missing_from(word)) {
                blocks.remove(block);
            }
        }
        Ok(blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(parts: &[(usize, Vec<u8>)], text: &str) -> bool {
        Gram::all_in(text.as_bytes()).all(|gram| {
            let (_, bits) = &parts[gram.part()];
            !gram.is_missing_from(&bits[gram.word() * 8 % bits.len()..])
        })
    }

    #[test]
    fn a_filter_of_any_size_holds_all_its_text_and_little_else() {
        for (count, most_bytes) in [(1, 900), (200, 8_000), (4_000, 58_000)] {
            let (mut random, mut filter) = (fastrand::Rng::with_seed(2027), TextFilter::default());
            let mut order = || format!("{:08}", random.u32(..100_000_000));
            let texts: Vec<_> = (0..count).map(|_| format!("Order {} of 李雷 is PAID", order())).collect();
            texts.iter().for_each(|text| filter.add(text.as_bytes()));
            let parts = filter.into_parts();
            assert!(texts.iter().all(|text| passes(&parts, &text.to_lowercase()[3..])));
            assert!((0..10_000).filter(|_| passes(&parts, &order())).count() < 20);
            assert!(parts.iter().map(|(_, bits)| bits.len()).sum::<usize>() < most_bytes);
        }
    }

    #[test]
    fn random_bytes_leave_nothing_to_store() {
        let (mut noise, mut filter) = (vec![0; 1 << 20], TextFilter::default());
        fastrand::Rng::with_seed(2027).fill(&mut noise);
        filter.add(&noise);
        assert_eq!(filter.into_parts(), []);
    }

    #[test]
    fn the_stored_form_stays_the_same() {
        let gram = Gram::all_in(b"Order").next().unwrap();
        assert_eq!((gram.part(), gram.word(), gram.mask()), (4, 308, 0x1000004000200));
    }
}
