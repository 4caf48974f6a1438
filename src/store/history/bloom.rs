//! Bloom filters in which all bits of a term lie in one word, so that SQL can fetch that word alone.
//!
//! Filters are stored, so the hash and the layout must never change.

const WORD_BYTES: usize = 8;
const BITS_PER_TERM: u32 = 6;
/// Gives about one false match in 200.
const TERMS_PER_WORD: usize = 4;

/// The hash of one value that history can be filtered by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term(u64);

impl Term {
    pub fn app(name: &str) -> Self {
        Self::of(b'a', &[name])
    }

    pub fn channel(name: &str) -> Self {
        Self::of(b'c', &[name])
    }

    /// Stands in for the channel of a delivery to a route, which changes from attempt to attempt.
    pub fn any_route() -> Self {
        Self::of(b'r', &[])
    }

    pub fn address(address: &str) -> Self {
        Self::of(b'd', &[&address.to_ascii_lowercase()])
    }

    pub fn contact(name: &str) -> Self {
        Self::of(b'p', &[name])
    }

    pub fn event_type(name: &str) -> Self {
        Self::of(b'e', &[name])
    }

    pub fn tag(key: &str, value: &str) -> Self {
        Self::of(b't', &[key, value])
    }

    /// FNV-1a, then the SplitMix64 finalizer to spread it over all bits.
    fn of(kind: u8, parts: &[&str]) -> Self {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let mut hash = step(0xcbf2_9ce4_8422_2325, kind);
        for part in parts {
            hash = step(part.bytes().fold(hash, step), 0xff);
        }
        hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(hash ^ (hash >> 31))
    }

    /// Modulo a filter's length in bytes, this is where the term's word starts.
    pub fn offset(self) -> usize {
        (self.0 >> (6 * BITS_PER_TERM)) as usize * WORD_BYTES
    }

    /// False means that the filter which `word` came from certainly lacks the term.
    pub fn may_be_in(self, word: &[u8]) -> bool {
        word.first_chunk().is_none_or(|word| u64::from_le_bytes(*word) & self.mask() == self.mask())
    }

    fn mask(self) -> u64 {
        (0..BITS_PER_TERM).fold(0, |mask, index| mask | 1 << ((self.0 >> (6 * index)) & 63))
    }
}

pub fn filter_of(terms: impl ExactSizeIterator<Item = Term>) -> Vec<u8> {
    let mut words = vec![0u64; terms.len() / TERMS_PER_WORD + 1];
    let count = words.len();
    for term in terms {
        words[term.offset() / WORD_BYTES % count] |= term.mask();
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_holds_all_its_terms_and_few_others() {
        let term = |number: u32| Term::address(&format!("+86138{number:08}"));
        let filter = filter_of((0..1960).map(term));
        let passes = |number: &u32| term(*number).may_be_in(&filter[term(*number).offset() % filter.len()..]);
        assert!((0..1960).all(|number| passes(&number)));
        assert!((1960..101_960).filter(passes).count() < 600);
    }

    #[test]
    fn the_stored_form_stays_the_same() {
        assert_eq!(Term::tag("region", "eu"), Term(0x4d86_cce4_133e_2002));
    }
}
