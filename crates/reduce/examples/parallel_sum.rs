//! A sum that depends on the number of ranks, unless it is exact.
//!
//! ```sh
//! rankproof verify --backend cpu --ranks 1,2,4 -- parallel_sum {out}/sum.txt          # status 5
//! rankproof verify --backend cpu --ranks 1,2,4 -- parallel_sum {out}/sum.txt --exact  # status 0
//! ```

use anyhow::{Context, Result};
use rankproof_numerics::ExactSum;
use rankproof_ranks::{Group, Reduction, mpi};

const TERMS: usize = 1_000_000;

fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI starts once");
    let group = Group::new(&universe.world());
    // A term depends only on its global index, so every rank count has the same terms.
    let own = TERMS * group.rank() / group.size()..TERMS * (group.rank() + 1) / group.size();
    let terms = own.map(|index| 1.0 / (index + 1) as f64);

    let total = if std::env::args().any(|argument| argument == "--exact") {
        let mut part = ExactSum::default();
        terms.for_each(|term| part += term);
        group.sum(&part).round()
    } else {
        // Each rank rounds its own partial sums, and so other ones at each rank count.
        let mut total = [terms.sum::<f64>()];
        group.reduce(&mut total, Reduction::Sum);
        total[0]
    };
    if group.is_root() {
        std::fs::write(std::env::args_os().nth(1).context("name the file to write")?, format!("sum = {total:?}\n"))?;
    }
    Ok(())
}
