//! Runs every kind of instruction on every lane of every multiprocessor, and names the ones that differ.

mod cuda;
mod float;
mod programs;
mod reference;
mod scalar;
mod tensor;

use std::collections::{BTreeMap, BTreeSet};

use rankproof_gpu::{Result, WARP};
use rankproof_numerics::Seeded;
use rankproof_report::hardware::{Mismatch, Part, Unit, UnitTest};
use rayon::prelude::*;

use crate::Planted;
pub use cuda::DeviceMultiprocessors;
pub(crate) use cuda::{SCALAR_SOURCE, TENSOR_SOURCE};
pub use programs::Program;

/// The threads of the one block that a multiprocessor runs.
pub const THREADS: usize = 1024;
/// The thread of the first block in which a fault is planted.
pub const PLANTED_THREAD: usize = 5;
/// How often a program is launched to reach every multiprocessor. Once is enough unless blocks are preempted.
const MOST_LAUNCHES: usize = 8;
/// If more multiprocessors are wrong in one unit, the fault is in what they share, and none is named.
const MOST_NAMED: usize = 4;

/// The multiprocessors of one GPU.
pub trait Multiprocessors {
    /// How many there are.
    fn count(&self) -> usize;

    /// The programs that they can run.
    fn programs(&self) -> Vec<Program>;

    /// Runs one block for each of them. With `flips`, a bit of [`PLANTED_THREAD`]'s first result is wrong.
    fn run(&mut self, program: &Program, data: Seeded, flips: bool) -> Result<Vec<Block>>;
}

/// What one block computed, and where.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its `%smid`, unless it was preempted and went on elsewhere.
    pub multiprocessor: Option<u32>,
    /// The digest of each thread's results.
    pub digests: Vec<u32>,
}

/// Runs the programs of the units that are `wanted`, with new data in each of `rounds`. A flip is planted in each.
pub fn test(
    gpu: &mut impl Multiprocessors,
    wanted: impl Fn(Unit) -> bool,
    rounds: usize,
    seed: u64,
    planted: Option<Planted>,
    progress: &mut dyn FnMut(),
) -> Result<UnitTest> {
    let programs: Vec<_> = gpu.programs().into_iter().filter(|program| wanted(program.unit)).collect();
    let mut wrong = BTreeMap::<Unit, BTreeMap<Option<u32>, WrongLanes>>::new();
    let mut tested_multiprocessors = gpu.count();
    for round in 0..rounds {
        let data = |program: &Program| Seeded::new(seed, &program.to_string()).child(round);
        let references: Vec<_> = programs.par_iter().map(|program| program.reference(data(program))).collect();
        for (program, reference) in programs.iter().zip(references) {
            let flips = planted == Some(Planted::Bitflip) && round == 0;
            let (blocks, reached) = run_everywhere(gpu, program, data(program), flips)?;
            tested_multiprocessors = tested_multiprocessors.min(reached);
            let judge = if reference.is_some() { "the CPU" } else { "the other multiprocessors" };
            let expected = reference.unwrap_or_else(|| majority(&blocks));
            for block in &blocks {
                for lane in wrong_lanes(&block.digests, &expected) {
                    let place = wrong.entry(program.unit).or_default().entry(block.multiprocessor);
                    let detail = || format!("{program} differs from {judge}");
                    place.or_insert_with(|| WrongLanes { lanes: BTreeSet::new(), detail: detail() }).lanes.insert(lane);
                }
            }
            progress();
        }
    }
    Ok(UnitTest {
        units: programs.iter().map(|program| program.unit).collect::<BTreeSet<_>>().into_iter().collect(),
        tested_multiprocessors,
        total_multiprocessors: gpu.count(),
        mismatches: wrong.into_iter().flat_map(|(unit, places)| name_places(unit, places)).collect(),
    })
}

/// The blocks of as many launches as it takes, and the number of multiprocessors that they reached.
fn run_everywhere(
    gpu: &mut impl Multiprocessors,
    program: &Program,
    data: Seeded,
    flips: bool,
) -> Result<(Vec<Block>, usize)> {
    let (mut blocks, mut reached) = (Vec::new(), BTreeSet::new());
    for launch in 0..MOST_LAUNCHES {
        blocks.extend(gpu.run(program, data, flips && launch == 0)?);
        reached.extend(blocks.iter().filter_map(|block| block.multiprocessor));
        if reached.len() >= gpu.count() {
            break;
        }
    }
    Ok((blocks, reached.len()))
}

/// For each lane, the digest that most warps have, by Boyer and Moore's vote.
fn majority(blocks: &[Block]) -> Vec<u32> {
    let mut leaders = [(0, 0); WARP];
    for warp in blocks.iter().flat_map(|block| block.digests.chunks(WARP)) {
        for ((leader, lead), &digest) in leaders.iter_mut().zip(warp) {
            if *lead == 0 {
                *leader = digest;
            }
            *lead += if *leader == digest { 1 } else { -1 };
        }
    }
    leaders.map(|(leader, _)| leader).to_vec()
}

/// `expected` is for one warp, or for the whole block.
fn wrong_lanes(digests: &[u32], expected: &[u32]) -> impl Iterator<Item = u32> {
    let wrong_runs = digests.chunks(expected.len()).filter(move |&run| run != expected);
    wrong_runs.flat_map(|run| {
        (0..run.len()).filter(|&thread| run[thread] != expected[thread]).map(|thread| (thread % WARP) as u32)
    })
}

struct WrongLanes {
    lanes: BTreeSet<u32>,
    /// Of the first program that showed it.
    detail: String,
}

fn name_places(unit: Unit, mut places: BTreeMap<Option<u32>, WrongLanes>) -> Vec<Mismatch> {
    // A block that moved adds nothing to one that stayed.
    if places.len() > 1 {
        places.remove(&None);
    }
    if places.len() > MOST_NAMED {
        let lanes = places.values().flat_map(|place| &place.lanes).copied().collect();
        let first = places.values().next().expect("there are several");
        let detail = format!("{} on {} multiprocessors", first.detail, places.len());
        places = BTreeMap::from([(None, WrongLanes { lanes, detail })]);
    }
    let name = |(multiprocessor, WrongLanes { lanes, detail })| Mismatch {
        part: Part::Unit { unit, multiprocessor, lanes: lanes.into_iter().collect() },
        detail,
    };
    places.into_iter().map(name).collect()
}
