//! The digests of the results of `run` that are the same on every machine.

use std::collections::BTreeMap;

/// Lines of id, input and digest. `ci/golden` writes them.
const TABLE: &str = include_str!("../golden.tsv");
const SEED: u64 = 1;

/// By id and input. Another seed has none.
pub fn digests(seed: u64) -> BTreeMap<(String, String), String> {
    let row = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [id, input, digest] => ((id.into(), input.into()), digest.into()),
        _ => panic!("a golden digest has three columns: {line}"),
    };
    TABLE.lines().filter(|line| seed == SEED && !line.starts_with('#')).map(row).collect()
}
