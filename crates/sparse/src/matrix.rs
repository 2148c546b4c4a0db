use std::borrow::Cow;

use rankproof_numerics::{Array, Memory};
use rankproof_ranks::{Exchange, Group, Partition};

use crate::error::check_length;
use crate::halo::Split;
use crate::{Csr, Error, Format, Indices, Kernels, Storage, Vector};

/// A distributed sparse matrix in one format on one backend.
pub struct Matrix<K: Kernels> {
    kernels: K,
    row_count: usize,
    owned_columns: usize,
    interior: K::Block,
    /// The rows that need the halo, their places in y, and their products.
    boundary: K::Block,
    boundary_rows: Indices<K::Memory>,
    boundary_y: <K::Memory as Memory>::Buffer<f64>,
    /// The places in x of what the outbox holds.
    requested: Indices<K::Memory>,
    #[cfg(feature = "suite")]
    pub(crate) requested_places: Vec<u32>,
    pub(crate) halo: Exchange<K::Memory>,
    bytes: usize,
}

impl<K: Kernels> Matrix<K> {
    /// Converts this rank's `rows`, whose columns are global. The rank owns the next `owned_columns`
    /// elements of x after those of the ranks before it. Collective: it fails on all ranks or on none.
    pub fn new(group: &Group, kernels: &K, rows: &Csr, owned_columns: usize, format: Format) -> Result<Self, Error> {
        if !K::FORMATS.contains(&format) {
            return Err(Error::Unsupported(format!("this backend has no {format}")));
        }
        let (row_blocks, columns) =
            (Partition::gathered(group, rows.row_count()), Partition::gathered(group, owned_columns));
        group.agree(check_shape(rows, &row_blocks, &columns))?;
        let storage = format.fit(group, rows, row_blocks.range(group.rank()).start, row_blocks.total())?;

        let split = group.agree(Split::new(rows, columns.range(group.rank())).map_err(Error::from))?;
        let requests = split.requests(&columns);
        let incoming = Partition::from_counts(requests.iter().map(Vec::len));
        let requested = group.all_to_all(requests);
        let assembled = Self::assemble(group, kernels, split, storage, incoming, requested);
        // A backend's own limit may be met on some ranks only.
        let limit = assembled
            .as_ref()
            .err()
            .and_then(|error| matches!(error, Error::Unsupported(_)).then(|| error.to_string()));
        if group.any(limit.is_some()) {
            return Err(Error::Unsupported(group.all_gather(&limit).into_iter().flatten().next().unwrap_or_default()));
        }
        group.agree(assembled)
    }

    fn assemble(
        group: &Group,
        kernels: &K,
        split: Split,
        storage: Storage,
        incoming: Partition,
        requested: Vec<Vec<u32>>,
    ) -> Result<Self, Error> {
        let memory = kernels.memory();
        let (row_count, owned_columns) = (split.interior.row_count(), split.interior.column_count());
        let (interior, interior_bytes) = kernels.convert(split.interior, storage)?;
        let (boundary, boundary_bytes) = kernels.convert(Cow::Owned(split.boundary), storage.for_boundary())?;
        Ok(Self {
            kernels: kernels.clone(),
            row_count,
            owned_columns,
            interior,
            boundary,
            boundary_rows: Indices::new(memory, &split.boundary_rows)?,
            boundary_y: memory.zeros(split.boundary_rows.len())?,
            requested: Indices::new(memory, &requested.concat())?,
            #[cfg(feature = "suite")]
            requested_places: requested.concat(),
            halo: Exchange::new(group, memory, Partition::from_counts(requested.iter().map(Vec::len)), incoming)?,
            bytes: interior_bytes + if split.boundary_rows.is_empty() { 0 } else { boundary_bytes },
        })
    }

    /// y ← A·x, on this rank's blocks of both. It allocates nothing.
    ///
    /// Collective. A rank that fails still takes part in the exchange, so that no other is stranded.
    pub fn multiply(&mut self, x: &Vector<K>, y: &mut Vector<K>) -> Result<(), Error> {
        let Self { kernels, halo, .. } = self;
        let packed = check_length("x", x.len(), self.owned_columns)
            .and(check_length("y", y.len(), self.row_count))
            .and_then(|()| Ok(kernels.gather(&self.requested, x, halo.outbox_mut())?));
        if packed.is_err() {
            // Its neighbours then get NaN, and not the x of an earlier call.
            let _ = halo.poison();
        }
        halo.run(|| packed.and_then(|()| Ok(kernels.multiply(&mut self.interior, x, y)?)))??;
        if !self.boundary_y.is_empty() {
            kernels.multiply(&mut self.boundary, halo.inbox(), &mut self.boundary_y)?;
            kernels.scatter(&self.boundary_rows, &self.boundary_y, y)?;
        }
        Ok(())
    }

    /// The least bytes that a product moves on this rank: its part of the matrix, of x and of y.
    pub fn bytes_moved(&self) -> usize {
        self.bytes + size_of::<f64>() * (self.row_count + self.owned_columns)
    }
}

fn check_shape(rows: &Csr, row_blocks: &Partition, columns: &Partition) -> Result<(), Error> {
    if columns.total() != rows.column_count() {
        let (owned, needed) = (columns.total(), rows.column_count());
        Err(Error::Invalid(format!("the ranks own {owned} elements of x, but the rows have {needed} columns")))
    } else if row_blocks.total() > Csr::LARGEST_DIMENSION {
        Err(Error::Invalid(format!("a matrix can have {} rows at most", Csr::LARGEST_DIMENSION)))
    } else {
        Ok(())
    }
}
