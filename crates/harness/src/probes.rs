//! Workloads that test one piece of hardware each, and come from no application.

mod copies;
mod links;
mod products;

use anyhow::Result;
use rankproof_numerics::Host;
use rankproof_report::Speed;

use crate::dgemm::{OnCpu, OnGpu};
use crate::{Backend, Case, Length, Limit, Placement, Problem, Trial, Workload};
use copies::{Copy, Route};
pub use links::RankLinks;
use products::Products;

/// A case that only moves values.
fn transfer(id: &str, backend: Backend, elements: usize) -> Case {
    Case { limit: None, ..Case::new(id, backend, format!("{} bytes", elements * size_of::<f64>())) }
}

/// The first GPU backend and `cpu`, as far as `backends` has them. A copy is the same on all GPU backends.
fn one_backend_for_each_processor(backends: &[Backend]) -> impl Iterator<Item = Backend> {
    let first = |gpu| backends.iter().copied().find(|backend| backend.uses_gpu() == gpu);
    [first(true), first(false)].into_iter().flatten()
}

fn product(id: &str, backend: Backend, order: usize) -> Case {
    let backend = if backend.uses_gpu() { Backend::Vendor } else { backend };
    Case { limit: Some(Limit::Dgemm), ..Case::new(id, backend, format!("{order}×{order} integers")) }
}

fn products(placement: &Placement, backend: Backend, order: usize, copies: usize) -> Result<Box<dyn Trial>> {
    Ok(match backend.uses_gpu() {
        true => Box::new(Products::new(OnGpu::new(placement.device())?, order, copies, placement.seed)?),
        false => Box::new(Products::new(OnCpu, order, copies, placement.seed)?),
    })
}

/// A copy and a DGEMM that are long enough to time the device and not its launches. For the alone stage.
pub struct DeviceSpeed;

impl DeviceSpeed {
    const COPY: usize = 0;
    const DGEMM: usize = 1;

    /// The elements of the copy, and the order of the DGEMM.
    fn sizes(backend: Backend) -> (usize, usize) {
        if backend.uses_gpu() { (1 << 24, 2048) } else { (1 << 19, 384) }
    }
}

impl Workload for DeviceSpeed {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let on = |backend| {
            let (elements, order) = Self::sizes(backend);
            let copy = Case { operation: Self::COPY, ..transfer("device/copy", backend, elements) };
            let dgemm = Case { operation: Self::DGEMM, ..product("device/dgemm", backend, order) };
            // cuBLAS is only loaded if it was asked for.
            [copy, dgemm].into_iter().filter(|case| backends.contains(&case.backend))
        };
        one_backend_for_each_processor(backends)
            .flat_map(on)
            .map(|case| Case { speed: Some(Speed::Device), ..case })
            .collect()
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|case: &Case, _| -> Result<Box<dyn Trial>> {
            let (elements, order) = Self::sizes(case.backend);
            Ok(match (case.operation, case.backend) {
                (Self::DGEMM, backend) => products(placement, backend, order, 1)?,
                (_, Backend::Cpu) => Box::new(Copy::new(&Host, Route::Within, elements, placement.seed)?),
                _ => Box::new(Copy::new(placement.device(), Route::Within, elements, placement.seed)?),
            })
        }))
    }
}

/// DGEMMs on the CPU, which fill a round of its burn as the stress test does a GPU's. For the together stage.
pub struct CpuBurn;

impl CpuBurn {
    const ORDER: usize = 512;
    const COPIES: usize = 16;
}

impl Workload for CpuBurn {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let case = Case { length: Length::RestOfRound, ..product("burn/dgemm", Backend::Cpu, Self::ORDER) };
        backends.contains(&Backend::Cpu).then_some(case).into_iter().collect()
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|case: &Case, _| products(placement, case.backend, Self::ORDER, Self::COPIES)))
    }
}

/// The link between each rank's host and its GPU. For the alone stage.
pub struct HostLink;

impl HostLink {
    const TRANSFERS: [(&str, Route, usize); 4] = [
        ("links/upload/latency", Route::Upload, 1),
        ("links/upload/bandwidth", Route::Upload, 1 << 22),
        ("links/download/latency", Route::Download, 1),
        ("links/download/bandwidth", Route::Download, 1 << 22),
    ];
}

impl Workload for HostLink {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let Some(&backend) = backends.iter().find(|backend| backend.uses_gpu()) else { return Vec::new() };
        let case = |(operation, (id, _, elements))| Case {
            operation,
            speed: Some(Speed::HostLink),
            ..transfer(id, backend, elements)
        };
        Self::TRANSFERS.into_iter().enumerate().map(case).collect()
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|case: &Case, _| -> Result<Box<dyn Trial>> {
            let (_, route, elements) = Self::TRANSFERS[case.operation];
            Ok(Box::new(Copy::new(placement.device(), route, elements, placement.seed)?))
        }))
    }
}
