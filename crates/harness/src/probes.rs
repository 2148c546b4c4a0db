//! Workloads that test one piece of hardware each, and come from no application.

mod copies;
mod links;
mod products;

use anyhow::Result;
use rankproof_numerics::Host;

use crate::dgemm::{OnCpu, OnGpu};
use crate::{Backend, Case, Judge, Limit, Output, Site, Workload};
use copies::{Copy, Route};
pub use links::RankLinks;
use products::Products;

/// A case that only moves values.
fn transfer(id: &str, backend: Backend, elements: usize) -> Case {
    Case { has_ceiling: false, ..Case::new(id, backend, format!("{} bytes", elements * size_of::<f64>())) }
}

/// The site's first GPU backend and `cpu`, as far as it has them. A copy is the same on all GPU backends.
fn one_backend_for_each_processor(site: &Site) -> impl Iterator<Item = Backend> {
    let first = |gpu| site.backends.iter().copied().find(|backend| backend.uses_gpu() == gpu);
    [first(true), first(false)].into_iter().flatten()
}

/// A copy and a DGEMM that are long enough to time the device and not its launches. For the alone stage.
pub struct DeviceSpeed;

impl Workload for DeviceSpeed {
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        for backend in one_backend_for_each_processor(site) {
            let (elements, order) = if backend.uses_gpu() { (1 << 24, 2048) } else { (1 << 19, 384) };
            judge.case(transfer("device/copy", backend, elements), &mut |_| match backend {
                Backend::Cpu => Ok(Box::new(Copy::new(&Host, Route::Within, elements, site.seed)?)),
                _ => Ok(Box::new(Copy::new(site.device(), Route::Within, elements, site.seed)?)),
            })?;
            // cuBLAS is only loaded if it was asked for.
            if backend == Backend::Cpu || site.backends.contains(&Backend::Vendor) {
                judge_products(site, judge, product("device/dgemm", backend, order), order, 1)?;
            }
        }
        Ok(None)
    }
}

/// DGEMMs whose results fill 90% of the free device memory. For the together stage.
pub struct Burn;

impl Workload for Burn {
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        for backend in one_backend_for_each_processor(site) {
            let order = if backend.uses_gpu() { 4096 } else { 512 };
            let copies = if backend.uses_gpu() { Self::copies_that_fill(site, order)? } else { 16 };
            // It repeats until its time is up.
            judge_products(
                site,
                judge,
                Case { repeats: usize::MAX, ..product("burn/dgemm", backend, order) },
                order,
                copies,
            )?;
        }
        Ok(None)
    }
}

impl Burn {
    fn copies_that_fill(site: &Site, order: usize) -> Result<usize> {
        const OPERANDS: usize = 2;
        // Ranks that share a GPU must all have freed their memory, and none have taken more.
        site.group.barrier();
        let share = site.device().free_bytes()? as usize / 10 * 9 / site.on_gpu.count;
        site.group.barrier();
        Ok((share / (order * order * size_of::<f64>())).saturating_sub(OPERANDS).max(1))
    }
}

fn product(id: &str, backend: Backend, order: usize) -> Case {
    let backend = if backend.uses_gpu() { Backend::Vendor } else { backend };
    Case { limit: Limit::Dgemm, ..Case::new(id, backend, format!("{order}×{order} integers")) }
}

fn judge_products(site: &Site, judge: &mut dyn Judge, case: Case, order: usize, copies: usize) -> Result<()> {
    let on_gpu = case.backend.uses_gpu();
    judge.case(case, &mut |_| match on_gpu {
        true => Ok(Box::new(Products::new(OnGpu::new(site.device())?, order, copies, site.seed)?)),
        false => Ok(Box::new(Products::new(OnCpu, order, copies, site.seed)?)),
    })?;
    Ok(())
}

/// The link between each rank's host and its GPU. For the alone stage.
pub struct HostLink;

impl Workload for HostLink {
    fn backends(&self) -> &'static [Backend] {
        &[Backend::Cuda, Backend::Vendor]
    }

    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        for (name, route) in [("upload", Route::Upload), ("download", Route::Download)] {
            for (measure, elements) in [("latency", 1), ("bandwidth", 1 << 22)] {
                let case = transfer(&format!("links/{name}/{measure}"), site.backends[0], elements);
                judge.case(case, &mut |_| Ok(Box::new(Copy::new(site.device(), route, elements, site.seed)?)))?;
            }
        }
        Ok(None)
    }
}
