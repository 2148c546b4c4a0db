use std::ops::Range;

use rankproof_numerics::{Array, Memory};
use rankproof_ranks::{Group, Partition};

use crate::axis::Axis;
use crate::error::check_cells;
use crate::kernels::Buffer;
use crate::transpose::{Towards, Transpose};
use crate::{Error, Field, Kernels, Mesh, Passes, Share, Solver};

/// The solver for ranks that each own some planes along x. φ has the same bits however they are dealt.
///
/// Its calls are collective, and allocate nothing. A rank that fails in one still takes part in the
/// exchanges, and the others get NaN.
pub struct Slabs<K: Kernels> {
    kernels: K,
    passes: K::Passes,
    pub(crate) mesh: Mesh,
    pub(crate) share: Share,
    own_planes: Range<usize>,
    pub(crate) table: Buffer<K::Memory>,
    pub(crate) green: Buffer<K::Memory>,
    pub(crate) planes: Buffer<K::Memory>,
    /// One rank needs none.
    pub(crate) transposes: Option<Transposes<K>>,
}

pub(crate) struct Transposes<K: Kernels> {
    pub green: Transpose<K>,
    pub charge: Transpose<K>,
    pub potential: Transpose<K>,
}

impl<K: Kernels> Slabs<K> {
    /// Plans the solve and builds Green's spectrum. The ranks' `own_planes` follow each other in rank
    /// order, and may be empty. Collective: it fails on all ranks or on none.
    pub fn new(group: &Group, kernels: &K, mesh: Mesh, own_planes: Range<usize>) -> Result<Self, Error> {
        check_same_mesh(group, mesh)?;
        let x = Partition::gathered(group, own_planes.len());
        let in_order = own_planes.is_empty() || own_planes == x.range(group.rank());
        if group.any(!in_order) || x.total() != mesh.shape()[0] {
            let (all, planes) = (group.all_gather(&own_planes), mesh.shape()[0]);
            return Err(Error::Invalid(format!("the ranks own the planes {all:?}, and not 0..{planes} in rank order")));
        }
        let mut slabs = group.agree(Self::allocate(group, kernels, mesh, &x))?;
        group.agree(slabs.rebuild(mesh.spacing()))?;
        Ok(slabs)
    }

    fn allocate(group: &Group, kernels: &K, mesh: Mesh, x: &Partition) -> Result<Self, Error> {
        let axes = mesh.shape().map(Axis::new);
        let (ky, own_planes) = (Partition::even(axes[1].length, group.size()), x.range(group.rank()));
        let share = Share { axes, own_x: own_planes.len(), own_ky: ky.range(group.rank()).len() };
        let boxes = if group.size() == 1 { 0 } else { 5 * (share.line_elements() + share.plane_elements()) };
        let doubles = share.cells() + share.green_elements() + 2 * share.plane_elements() + boxes;
        let memory = kernels.memory();
        memory.require((doubles as u64).saturating_mul(size_of::<f64>() as u64))?;

        let transpose = |parts, towards| Transpose::new(group, kernels, (x, &ky), parts * mesh.shape()[2], towards);
        let transposes = match group.size() {
            1 => None,
            _ => Some(Transposes {
                green: transpose(1, Towards::Planes)?,
                charge: transpose(2, Towards::Planes)?,
                potential: transpose(2, Towards::Lines)?,
            }),
        };
        Ok(Self {
            table: memory.zeros(share.cells())?,
            green: memory.zeros(share.green_elements())?,
            planes: memory.zeros(2 * share.plane_elements())?,
            passes: kernels.plan(&share)?,
            kernels: kernels.clone(),
            mesh,
            share,
            own_planes,
            transposes,
        })
    }

    fn build_green(&mut self, spacing: [f64; 3]) -> Result<(), Error> {
        let Self { kernels, passes, table, green, .. } = self;
        let tabulated = Mesh::new(self.mesh.shape(), spacing).and_then(|mesh| {
            self.mesh = mesh;
            Ok(kernels.green(&mesh.slab(self.own_planes.clone()), spacing, table)?)
        });
        let planes = &mut self.planes[0..self.share.plane_elements()];
        match &mut self.transposes {
            None => tabulated.and_then(|()| Ok(passes.green_lines(table, planes)?))?,
            Some(Transposes { green, .. }) => {
                let filled = tabulated.and_then(|()| Ok(passes.green_lines(table, green.exchange.outbox_mut())?));
                green.run(filled)?;
                green.unpack(planes)?;
            }
        }
        // Along each axis, the cosine sum is half the spectrum, and the inverse lacks its 1/L.
        let scale = self.share.axes.iter().fold(self.mesh.coupling(), |scale, axis| scale * 2.0 / axis.length as f64);
        Ok(passes.green_planes(planes, scale, green)?)
    }
}

impl<K: Kernels> Solver for Slabs<K> {
    type Memory = K::Memory;

    /// All ranks give the same spacings. After a failure, solves give NaN until a rebuild succeeds.
    fn rebuild(&mut self, spacing: [f64; 3]) -> Result<(), Error> {
        self.build_green(spacing).inspect_err(|_| drop(self.kernels.memory().fill(&mut self.green, f64::NAN)))
    }

    fn solve(&mut self, charge: &Field<K::Memory>, potential: &mut Field<K::Memory>) -> Result<(), Error> {
        let Self { passes, green, planes, .. } = self;
        let checked = check_cells(charge.len(), potential.len(), self.share.cells());
        let Some(Transposes { charge: there, potential: back, .. }) = &mut self.transposes else {
            return checked.and_then(|()| Ok(passes.solve(charge, green, planes, potential)?));
        };
        let transformed = checked.and_then(|()| Ok(passes.forward(charge, there.exchange.outbox_mut())?));
        let convolved = there.run(transformed).and_then(|()| {
            there.unpack(planes)?;
            passes.convolve(green, planes)?;
            Ok(back.pack(planes)?)
        });
        back.run(convolved)?;
        Ok(passes.inverse(back.exchange.inbox(), potential)?)
    }

    fn green_table(&self) -> &Field<K::Memory> {
        &self.table
    }
}

/// Collective.
pub(crate) fn check_same_mesh(group: &Group, mesh: Mesh) -> Result<(), Error> {
    let meshes = group.all_gather(&(mesh.shape(), mesh.spacing()));
    match meshes.iter().position(|other| *other != meshes[0]) {
        Some(rank) => Err(Error::Invalid(format!("rank {rank} has another mesh than rank 0"))),
        None => Ok(()),
    }
}
