//! A GPU in host memory, which can be given the faults of a real one.

use std::num::Wrapping;
use std::sync::Mutex;

use rankproof_gpu::{Result, WARP};
use rankproof_hardware::health::Sensors;
use rankproof_hardware::memory::{Chunks, Sweep, WrongWords};
use rankproof_hardware::products::{Multiplier, Product};
use rankproof_hardware::units::{Block, Multiprocessors, PLANTED_THREAD, Program, THREADS};
use rankproof_numerics::Seeded;
use rankproof_numerics::projection::{odd_weight, project_integers};
use rankproof_report::hardware::{ClockReason, Counters, Limits, Precision, Reading, Unit};

/// Words are counted from the start of the first chunk.
#[derive(Clone, Copy, Debug)]
pub enum MemoryFault {
    Stuck {
        word: usize,
        bit: u32,
        at_one: bool,
    },
    /// Both addresses reach the second one's cell.
    Alias {
        word: usize,
        other: usize,
    },
    /// One read, of all that reach this word, is wrong.
    Once {
        word: usize,
        read: usize,
    },
    /// The copy engine damages a word.
    BadCopy {
        word: usize,
    },
}

pub struct SimulatedMemory {
    cells: Vec<u64>,
    fault: Option<MemoryFault>,
    wrong: WrongWords,
    pub reads: Vec<usize>,
}

impl SimulatedMemory {
    pub const LENGTHS: [usize; 3] = [256, 256, 106];
    pub const WORDS: usize = 618;

    pub fn new(fault: Option<MemoryFault>) -> Self {
        Self { cells: vec![0; Self::WORDS], fault, wrong: WrongWords::default(), reads: vec![0; Self::WORDS] }
    }

    fn start(chunk: usize) -> usize {
        Self::LENGTHS[..chunk].iter().sum()
    }

    fn cell(&mut self, address: usize) -> &mut u64 {
        match self.fault {
            Some(MemoryFault::Alias { word, other }) if word == address => &mut self.cells[other],
            _ => &mut self.cells[address],
        }
    }

    fn read(&mut self, address: usize) -> u64 {
        let held = *self.cell(address);
        self.reads[address] += 1;
        match self.fault {
            Some(MemoryFault::Stuck { word, bit, at_one }) if word == address => {
                held & !(1 << bit) | u64::from(at_one) << bit
            }
            Some(MemoryFault::Once { word, read }) if (word, read + 1) == (address, self.reads[address]) => held ^ 4,
            _ => held,
        }
    }
}

impl Chunks for SimulatedMemory {
    fn lengths(&self) -> Vec<usize> {
        Self::LENGTHS.into()
    }

    fn total_bytes(&self) -> u64 {
        5000
    }

    fn cache_words(&self) -> usize {
        128
    }

    fn sweep(&mut self, chunk: usize, words: usize, sweep: Sweep) -> Result<()> {
        for index in (0..words).map(|turn| if sweep.descending { words - 1 - turn } else { turn }) {
            let address = Self::start(chunk) + index;
            if let Some((expected, actual)) = sweep.expected.map(|pattern| (pattern.word(index), self.read(address)))
                && expected != actual
            {
                let first = WrongWords { offset: 8 * address as u64, expected, actual, ..self.wrong };
                let known = if self.wrong.count == 0 { first } else { self.wrong };
                self.wrong = WrongWords { count: known.count + 1, bits: known.bits | expected ^ actual, ..known };
            }
            if let Some(pattern) = sweep.next {
                *self.cell(address) = pattern.word(index);
            }
        }
        Ok(())
    }

    fn copy_to_next(&mut self, chunk: usize) -> Result<()> {
        for index in 0..Self::LENGTHS[chunk + 1] {
            let to = Self::start(chunk + 1) + index;
            let damage = matches!(self.fault, Some(MemoryFault::BadCopy { word }) if word == to);
            *self.cell(to) = self.read(Self::start(chunk) + index) ^ u64::from(damage);
        }
        Ok(())
    }

    fn flip(&mut self, chunk: usize, word: usize) -> Result<()> {
        *self.cell(Self::start(chunk) + word) ^= 1;
        Ok(())
    }

    fn wrong_words(&mut self) -> Result<WrongWords> {
        Ok(self.wrong)
    }
}

pub struct SimulatedMultiprocessors {
    pub architecture: u32,
    /// Their `%smid`s, which need not be consecutive.
    pub numbers: Vec<u32>,
    /// The unit, the multiprocessor and the thread of each fault.
    pub faults: Vec<(Unit, u32, usize)>,
    /// Where a block goes, by the launch and the place that it should have. With none, it moves while it runs.
    pub scheduler: fn(usize, u32) -> Option<u32>,
    pub launches: usize,
}

impl SimulatedMultiprocessors {
    pub fn with(faults: &[(Unit, u32, usize)]) -> Self {
        let numbers = vec![0, 1, 2, 3, 8, 9, 77];
        Self { architecture: 90, numbers, faults: faults.into(), scheduler: |_, own| Some(own), launches: 0 }
    }
}

impl Multiprocessors for SimulatedMultiprocessors {
    fn count(&self) -> usize {
        self.numbers.len()
    }

    fn programs(&self) -> Vec<Program> {
        Program::all(self.architecture, 9000)
    }

    fn run(&mut self, program: &Program, data: Seeded, flips: bool) -> Result<Vec<Block>> {
        let right = program.reference(data).unwrap_or_else(|| (0..WARP).map(|lane| data.bits(lane) as u32).collect());
        let block = |(index, &own): (usize, &u32)| {
            let multiprocessor = (self.scheduler)(self.launches, own);
            let mut digests: Vec<u32> = right.iter().copied().cycle().take(THREADS).collect();
            for &(unit, place, thread) in &self.faults {
                digests[thread] ^= u32::from((unit, place) == (program.unit, multiprocessor.unwrap_or(own)));
            }
            digests[PLANTED_THREAD] ^= u32::from(flips && index == 0);
            Block { multiprocessor, digests }
        };
        let blocks = self.numbers.iter().enumerate().map(block).collect();
        self.launches += 1;
        Ok(blocks)
    }
}

#[derive(Default)]
pub struct SimulatedMultiplier {
    /// What happens to C after each product, given how many came before it.
    pub fault: Option<fn(usize, &Product, &mut [f64])>,
    /// Whether C is right again when it is read a second time.
    pub heals: bool,
    pub products: Vec<Product>,
    pub c: Vec<f64>,
}

impl SimulatedMultiplier {
    pub const ORDER: usize = 24;

    fn operand(product: &Product, data: Seeded, column: usize) -> impl Iterator<Item = i64> {
        (0..product.depth).map(move |row| product.element(data, row, column))
    }

    fn compute(&mut self, product: &Product) {
        let element = |index: usize| {
            let (a, b) = (
                Self::operand(product, product.a, index % Self::ORDER),
                Self::operand(product, product.b, index / Self::ORDER),
            );
            a.zip(b).map(|(a, b)| a as f64 * b as f64).sum()
        };
        self.c = (0..Self::ORDER * Self::ORDER).map(element).collect();
    }
}

impl Multiplier for SimulatedMultiplier {
    fn order(&self) -> usize {
        Self::ORDER
    }

    fn precisions(&self) -> Vec<Precision> {
        vec![Precision::F64, Precision::Bf16, Precision::Fp8]
    }

    fn multiply(&mut self, product: &Product) -> Result<()> {
        self.compute(product);
        self.fault.inspect(|fault| fault(self.products.len(), product, &mut self.c));
        self.products.push(*product);
        Ok(())
    }

    fn flip(&mut self, _: &Product, row: usize, column: usize) -> Result<()> {
        let element = &mut self.c[column * Self::ORDER + row];
        *element = f64::from_bits(element.to_bits() ^ 1);
        Ok(())
    }

    fn projections(&mut self, product: &Product) -> Result<Vec<[u64; 2]>> {
        let weights: Vec<_> = (0..Self::ORDER).map(|row| odd_weight(product.weights, row)).collect();
        let weighted_a =
            |k| (0..Self::ORDER).map(|row| weights[row] * Wrapping(product.element(product.a, k, row) as u64)).sum();
        let weighted_a: Vec<Wrapping<u64>> = (0..product.depth).map(weighted_a).collect();
        let project = |(column, of_c): (usize, &[f64])| {
            let terms = Self::operand(product, product.b, column).zip(&weighted_a);
            let expected: Wrapping<u64> = terms.map(|(b, a)| a * Wrapping(b as u64)).sum();
            [expected.0, project_integers(&weights, of_c).unwrap_or(!expected).0]
        };
        Ok(self.c.chunks(Self::ORDER).enumerate().map(project).collect())
    }

    fn column(&mut self, product: &Product, column: usize) -> Result<Vec<f64>> {
        if self.heals {
            self.compute(product);
        }
        Ok(self.c[column * Self::ORDER..][..Self::ORDER].into())
    }
}

/// By default, those of a machine without NVML.
#[derive(Default)]
pub struct SimulatedSensors {
    pub limits: Limits,
    pub counters: Counters,
    pub reading: Reading,
    pub xids: Mutex<Option<Vec<u64>>>,
}

impl SimulatedSensors {
    /// An H100 on a board with NVLink, at its power limit.
    pub fn healthy() -> Self {
        Self {
            limits: Limits {
                watts: Some(700.0),
                default_watts: Some(700.0),
                multiprocessor_mhz: Some(1980),
                memory_mhz: Some(2619),
                pcie_lanes: Some(16),
                pcie_generation: Some(5),
                nvlinks_need_bridges: false,
            },
            counters: Counters {
                uncorrectable_ecc_errors: Some(0),
                corrected_ecc_errors: Some(0),
                row_remap_failed: Some(false),
                row_remap_pending: Some(false),
                sram_threshold_exceeded: Some(false),
                recovery_action: Some(0),
                pcie_replays: Some(1),
                nvlinks_up: Some(18),
                nvlinks_down: Some(0),
                nvlink_errors: Some(7),
            },
            reading: Reading {
                watts: Some(695.0),
                celsius: Some(61),
                multiprocessor_mhz: Some(1755),
                memory_mhz: Some(2619),
                clock_reasons: Some(vec![ClockReason::PowerCap]),
                pcie_lanes: Some(16),
                pcie_generation: Some(5),
            },
            xids: Mutex::new(Some(Vec::new())),
        }
    }
}

impl Sensors for SimulatedSensors {
    fn limits(&self) -> Limits {
        self.limits.clone()
    }

    fn counters(&self) -> Counters {
        self.counters.clone()
    }

    fn reading(&self) -> Reading {
        self.reading.clone()
    }

    fn take_xids(&self) -> Option<Vec<u64>> {
        self.xids.lock().unwrap().as_mut().map(std::mem::take)
    }

    fn processes(&self) -> Option<usize> {
        Some(1)
    }

    fn is_partition(&self) -> bool {
        false
    }

    fn encrypts_transfers(&self) -> bool {
        false
    }
}
