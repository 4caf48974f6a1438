//! Short digests of several parts.

/// A digest that identifies a lane, a dedup key or a request.
pub type Hash = [u8; 16];

pub fn hash_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    digest(&mut blake3::Hasher::new(), parts)
}

pub fn keyed_hash_of<'a>(key: &[u8; 32], parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    digest(&mut blake3::Hasher::new_keyed(key), parts)
}

/// Each part follows its length, so that no two lists of parts read the same.
fn digest<'a>(hasher: &mut blake3::Hasher, parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    for part in parts {
        hasher.update(&(part.len() as u32).to_le_bytes()).update(part);
    }
    *hasher.finalize().as_bytes().first_chunk().expect("a BLAKE3 hash has 32 bytes")
}
