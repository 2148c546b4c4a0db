//! The rates between hosts as a heat map.

use serde::Serialize;

use crate::text::three_digits;
use crate::{Report, ranks_by_host};

/// More hosts than this share the rows and columns, and a cell shows its slowest link.
const MOST_ROWS: usize = 32;
/// A cell gets darker below each of these shares of the median rate.
const SHADES: [f64; 4] = [0.9, 0.75, 0.6, 0.25];

#[derive(Serialize)]
pub(super) struct Row {
    /// The sending host, or the first of several.
    hosts: String,
    /// For each receiver that was measured, its class and its rate.
    cells: Vec<Option<(String, String)>>,
}

pub(super) fn rows(report: &Report) -> Vec<Row> {
    let hosts = ranks_by_host(&report.ranks);
    let rows = hosts.chunks(hosts.len().div_ceil(MOST_ROWS).max(1));
    let mut row_of = vec![0; report.ranks.len()];
    for (row, hosts) in rows.clone().enumerate() {
        hosts.iter().flatten().for_each(|&rank| row_of[rank] = row);
    }
    let is_within_host = |[one, other]: [usize; 2]| Some(report.ranks.get(one)?.host == report.ranks.get(other)?.host);
    let links = report.links.iter().filter(|link| is_within_host(link.ranks) == Some(false));
    let mut rates: Vec<f64> = links.clone().map(|link| link.bytes_per_second).collect();
    rates.sort_by(f64::total_cmp);
    let Some(median) = rates.get(rates.len() / 2) else { return Vec::new() };

    let mut slowest = vec![vec![f64::NAN; rows.len()]; rows.len()];
    for link in links {
        let cell = &mut slowest[row_of[link.ranks[0]]][row_of[link.ranks[1]]];
        *cell = cell.min(link.bytes_per_second);
    }
    let cell = |rate: f64| {
        let shade = SHADES.iter().filter(|&&share| rate < share * median).count();
        (!rate.is_nan()).then(|| (format!("shade{shade}"), three_digits(rate / 1e9)))
    };
    let row = |(hosts, rates): (&[Vec<usize>], Vec<f64>)| Row {
        hosts: format!("{}{}", report.ranks[hosts[0][0]].host, if hosts.len() > 1 { "…" } else { "" }),
        cells: rates.into_iter().map(cell).collect(),
    };
    rows.zip(slowest).map(row).collect()
}
