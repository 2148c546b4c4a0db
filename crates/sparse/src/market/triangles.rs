//! Finds a symmetric file that stores both (i, j) and (j, i).
//!
//! Some writers mean one value by such a pair, and others its two parts, so neither reading is safe.

use rankproof_ranks::Group;
use rayon::prelude::*;

use super::entries::Entry;
use super::header::{Header, Symmetry};
use super::{Flaw, Round};

/// Collective.
pub(super) fn check_stored_once(group: &Group, header: &Header, rounds: &[Round]) -> Result<(), Flaw> {
    if header.banner.symmetry == Symmetry::General || header.banner.is_array {
        return Ok(());
    }
    let has_triangle = |upper: bool| {
        let is_in_it = |entry: &Entry| (entry.row < entry.column) == upper;
        group.any(rounds.par_iter().flatten().any(|piece| as_stored(piece).any(is_in_it)))
    };
    if !(has_triangle(true) && has_triangle(false)) {
        return Ok(());
    }
    // An entry and its mirror image meet on one rank, and sorting makes them neighbours.
    let mut outgoing = vec![Vec::new(); group.size()];
    for &Entry { row, column, .. } in rounds.iter().flatten().flat_map(|piece| as_stored(piece)) {
        outgoing[row.max(column) as usize % group.size()].push([row.max(column), row.min(column), row]);
    }
    let mut places = group.all_to_all(outgoing).concat();
    places.par_sort_unstable();
    let own_pair = places.array_windows().find(|[first, second]| first[..2] == second[..2] && first[2] != second[2]);
    match group.all_gather(&own_pair.map(|[first, _]| (first[0] + 1, first[1] + 1))).into_iter().flatten().min() {
        None => Ok(()),
        Some((row, column)) => Err(Flaw {
            line: None,
            cause: format!(
                "both ({row}, {column}) and ({column}, {row}) are stored, but the banner says that one stands for both; \
                 keep one triangle, or write `general` in the banner"
            ),
        }),
    }
}

/// The entries off the diagonal, without the mirror image that follows each.
fn as_stored(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
    entries.iter().filter(|entry| entry.row != entry.column).step_by(2)
}
