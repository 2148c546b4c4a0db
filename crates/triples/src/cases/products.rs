use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Remarks, Trial, Work};
use rankproof_numerics::{BackendError, Comparison, Host, Memory};

use super::check::WCheck;
use super::clock::{self, Clock, Pause};
use crate::Kernels;
use crate::kernels::{Buffer, Values};
use crate::share::{Assembler, Share};
use crate::tiles::Tile;

/// The products alone, without the permutations and the energy.
///
/// They are kept, so that all of them can be digested after the timed span. If they exceed their
/// part of the memory, the store is digested and reused within that span, which the clock tells apart.
pub(super) struct ProductsTrial<'a, K: Kernels> {
    share: Share<'a, K>,
    check: WCheck<'a>,
    clock: Clock<K::Memory>,
    tiles: Vec<Tile>,
    store: Store<K>,
}

/// Room for the products of some tiles, which take its slots in turn.
struct Store<K: Kernels> {
    memory: K::Memory,
    values: Buffer<K>,
    slots: usize,
    slot_len: usize,
    /// The two halves of each tile's digest.
    digests: Vec<[f64; 2]>,
}

impl<K: Kernels> Store<K> {
    fn slot(&mut self, number: usize, tile: &Tile) -> &mut Values<K> {
        let start = number % self.slots * self.slot_len;
        &mut self.values[start..start + tile.products_len()]
    }

    fn digest(&mut self, number: usize, tile: &Tile) -> Result<[f64; 2], BackendError> {
        let digest = self.memory.clone().digest(self.slot(number, tile), 0)?.0;
        Ok([(digest >> 32) as u32, digest as u32].map(f64::from))
    }

    /// Digests those of `tiles` that have not been.
    fn catch_up(&mut self, tiles: &[Tile]) -> Result<(), BackendError> {
        for (number, tile) in tiles.iter().enumerate().skip(self.digests.len()) {
            let digest = self.digest(number, tile)?;
            self.digests.push(digest);
        }
        Ok(())
    }

    fn poison(&mut self) -> Result<(), BackendError> {
        self.memory.fill(&mut self.values, f64::NAN)?;
        self.memory.synchronize()
    }
}

impl<'a, K: Kernels> ProductsTrial<'a, K> {
    pub fn new(kernels: &K, check: WCheck<'a>, clock: Clock<K::Memory>, spare_bytes: u64) -> Result<Self> {
        const MOST_STORE_BYTES: u64 = 6 << 30;
        let (memory, tiles) = (kernels.memory().clone(), check.plan.tiles().collect::<Vec<_>>());
        let slot_len = tiles.iter().map(Tile::products_len).max().unwrap_or(1);
        let room = MOST_STORE_BYTES.min(spare_bytes / 4) as usize / size_of::<f64>();
        let slots = (room / slot_len).max(1).min(tiles.len());
        let (values, digests) = (memory.zeros(slots * slot_len)?, Vec::with_capacity(tiles.len()));
        let share = Share::new(kernels, check.inputs, check.plan, Some(spare_bytes / 2), clock.has_barriers())?;
        Ok(Self { share, check, clock, tiles, store: Store { memory, values, slots, slot_len, digests } })
    }

    /// Checks the W of every tile. If the store was reused, it computes the products again, and
    /// gives their digests too.
    fn compare(&mut self) -> Result<(Comparison, Vec<[f64; 2]>), BackendError> {
        let Self { share, check, tiles, store, .. } = self;
        let was_reused = tiles.len() > store.slots;
        if was_reused {
            store.poison()?;
        }
        let (mut assembler, mut comparison, mut digests) = (Assembler::new(share)?, Comparison::default(), Vec::new());
        for (number, tile) in tiles.iter().enumerate() {
            if was_reused {
                share.multiply(tile, check.terms, store.slot(number, tile))?;
                digests.push(store.digest(number, tile)?);
            }
            comparison =
                comparison.and(check.compare(tile, assembler.assemble(share, tile, store.slot(number, tile))?));
        }
        Ok((comparison, digests))
    }
}

impl<K: Kernels> Trial for ProductsTrial<'_, K> {
    fn reset(&mut self) -> Result<()> {
        Ok(self.store.poison()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let Self { share, check, clock, tiles, store } = self;
        store.digests.clear();
        clock.start();
        for (number, tile) in tiles.iter().enumerate() {
            if number == store.digests.len() + store.slots {
                clock.pause(Pause::Digest, || store.catch_up(&tiles[..number]))?;
            }
            clock.before_tile(&mut share.slices, tile)?;
            share.multiply(tile, check.terms, store.slot(number, tile))?;
            fault.offer(share.kernels.memory(), store.slot(number, tile))?;
            share.report_progress(tile);
        }
        Ok(clock.stop()?)
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        self.clock.gather_rates(self.work());
        self.store.catch_up(&self.tiles)?;
        // W is too large to be a step's values; the digests of its products stand in for it.
        let mut again = Ok(Vec::new());
        evidence.own(self.check.name(), &Host, &[], 0, |_| {
            let compared = self.compare();
            let comparison = compared.as_ref().map_or(Comparison::default(), |(comparison, _)| *comparison);
            again = compared.map(|(_, digests)| digests);
            comparison
        })?;
        let (again, timed) = (again?, self.store.digests.as_flattened());
        evidence.own("digest of the products", &Host, timed, self.share.own_triples.start, |_| {
            Comparison::same_bits(again.as_flattened(), |index| timed[index])
        })
    }

    fn work(&self) -> Work {
        clock::work(self.share.plan, self.share.own_triples.len(), self.check.terms)
    }

    fn remarks(&self) -> Remarks {
        self.clock.remarks(&self.share.slices)
    }
}
