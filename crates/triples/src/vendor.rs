//! Twelve cuBLAS calls for each triple, as applications make them.
//!
//! The host never waits between the calls, a hole product is added to its particle product by cuBLAS,
//! and the permutations and the energy are those of [`Cuda`]: all three are in the baseline's favour.

use rankproof_gpu::{Device, DeviceSlice, Gemm, Operand, Result};
use rankproof_ranks::deadline;

use crate::cuda::Prepared;
use crate::inputs::Orbitals;
use crate::layout::Layout;
use crate::products::ORDERS;
use crate::slices::TileSlices;
use crate::tiles::Tile;
use crate::{Cuda, Error, Kernels, Shape, Terms};

/// cuBLAS on one GPU, one product at a time.
#[derive(Clone, Debug)]
pub struct Vendor(Cuda);

impl Vendor {
    /// Loads cuBLAS for `device`.
    pub fn new(device: &Device) -> std::result::Result<Self, Error> {
        Cuda::with_cublas(device).map(Self)
    }
}

/// The factors of the holes or the particles of one X.
fn factors<'a>(
    tile: &Tile,
    slices: &TileSlices<'a, Device>,
    places: [usize; 3],
    [p, q, r]: [usize; 3],
    kind: Terms,
) -> [Operand<&'a DeviceSlice<f64>>; 2] {
    let (shape, no) = (tile.shape, tile.shape.no);
    let part = |block: &'a DeviceSlice<f64>, number: usize, rows: usize| {
        &block[number * rows * Vendor::LAYOUT.width(shape) + Vendor::LAYOUT.part(shape, rows, kind).start..]
    };
    let single = part(slices.singles[p], places[p], no * no);
    let pair = |roles| part(slices.pairs[p], tile.pair_number(roles, places), no);
    match kind {
        // One slice of t2 serves both orders of a pair: t2[q,r,l,z] = t2[r,q,z,l].
        Terms::Holes if q < r => [Operand::new(single, no * no), Operand::new(pair([q, r]), no).transposed()],
        Terms::Holes => [Operand::new(single, no * no), Operand::new(pair([r, q]), no)],
        _ => [Operand::new(single, shape.nv).transposed(), Operand::new(pair([q, r]), shape.nv)],
    }
}

impl Kernels for Vendor {
    type Memory = Device;
    type Prepared = Prepared;

    const LAYOUT: Layout = Layout::Apart;

    fn memory(&self) -> &Device {
        self.0.memory()
    }

    fn free_bytes(&self) -> Result<u64> {
        self.0.free_bytes()
    }

    fn prepare(&self, shape: Shape, orbitals: Orbitals) -> Result<Prepared> {
        self.0.prepare(shape, orbitals)
    }

    fn scratch_len(&self, shape: Shape) -> usize {
        self.0.scratch_len(shape)
    }

    fn multiply(
        &self,
        tile: &Tile,
        slices: &TileSlices<Device>,
        terms: Terms,
        products: &mut DeviceSlice<f64>,
    ) -> Result<()> {
        let (no, placed) = (tile.shape.no, tile.products());
        let blas = self.0.blas().expect("it was made with cuBLAS");
        for places in tile.places() {
            for (order, product) in ORDERS.into_iter().zip(&placed) {
                for (&kind, beta) in terms.kinds().iter().zip([0.0, 1.0]) {
                    let [left, right] = factors(tile, slices, places, order, kind);
                    let x = Operand::new(&mut products[product.start_for(places)..], product.leading);
                    blas.gemm(Gemm { beta, ..Gemm::new(no * no, no, kind.count(tile.shape)) }, left, right, x)?;
                }
            }
            deadline::progress();
        }
        Ok(())
    }

    fn assemble(
        &self,
        prepared: &Prepared,
        tile: &Tile,
        products: &DeviceSlice<f64>,
        w: &mut DeviceSlice<f64>,
    ) -> Result<()> {
        self.0.assemble(prepared, tile, products, w)
    }

    fn energies(
        &self,
        prepared: &mut Prepared,
        tile: &Tile,
        slices: &TileSlices<Device>,
        scratch: &mut DeviceSlice<f64>,
        energies: &mut DeviceSlice<f64>,
    ) -> Result<()> {
        self.multiply(tile, slices, Terms::Both, scratch)?;
        prepared.energies(tile, slices, scratch, energies)
    }
}
