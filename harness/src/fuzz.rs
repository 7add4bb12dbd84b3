//! Seeded mutation fuzzing, for the tests of the parsers that are written here.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Pieces that mean something to one of the parsers.
const TOKENS: &[&[u8]] = &[
    b"{",
    b"}",
    b"[",
    b"]",
    b"\"",
    b",",
    b":",
    b"\\",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\t",
    b"//",
    b"/*",
    b"${",
    b"$$",
    b".",
    b"..",
    b"null",
    b"-1",
    b"1e999",
    b"18446744073709551616",
    b"\\ud83d",
    b"\\u0000",
    "é".as_bytes(),
    "😀".as_bytes(),
    b"\xef\xbb\xbf",
    b"\"jsonrpc\"",
    b"{}",
    b"[]",
    b"\"\"",
];

/// Quick and the same every time. `PROPTEST_CASES` makes a run longer, and `FUZZ_SEED` another one.
pub(crate) fn config() -> ProptestConfig {
    let seed = std::env::var("FUZZ_SEED")
        .ok()
        .and_then(|seed| seed.parse().ok())
        .unwrap_or(1);
    ProptestConfig {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// One of `samples`, with a few stretches replaced by a token or by another stretch of it.
pub(crate) fn mutations(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let edit = (
        any::<Index>(),
        0usize..6,
        prop_oneof![select(TOKENS).prop_map(Ok), any::<Index>().prop_map(Err)],
    );
    (select(samples), prop::collection::vec(edit, 1..5)).prop_map(|(mut bytes, edits)| {
        for (at, length, insert) in edits {
            let stretch = |at: Index, length: usize| {
                let start = at.index(bytes.len() + 1);
                start..bytes.len().min(start + length)
            };
            let insert = insert.map_or_else(
                |from| bytes[stretch(from, length * 4)].to_vec(),
                <[u8]>::to_vec,
            );
            bytes.splice(stretch(at, length), insert);
        }
        bytes
    })
}
