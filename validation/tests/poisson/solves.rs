//! The library against the direct sum and known answers.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use proptest::prelude::*;
use rankproof_harness::Backend;
use rankproof_numerics::{Comparison, Memory, Seeded};
use rankproof_poisson::reference::{self, Green};
use rankproof_poisson::{Block, Cpu, Cuda, Gathered, Kernels, Mesh, Route, Slabs, Solver, even_block};
use rankproof_ranks::{Group, Partition};
use rankproof_validation::{Job, on_ranks};

fn cells(block: &Block) -> impl Iterator<Item = [usize; 3]> + use<> {
    let [x, y, z] = block.clone();
    let count = x.len() * y.len() * z.len();
    (0..count).map(move |n| [x.start + n / z.len() / y.len(), y.start + n / z.len() % y.len(), z.start + n % z.len()])
}

fn whole(mesh: Mesh) -> Block {
    mesh.slab(0..mesh.shape()[0])
}

fn index(mesh: Mesh, [x, y, z]: [usize; 3]) -> usize {
    (x * mesh.shape()[1] + y) * mesh.shape()[2] + z
}

fn block_of(mesh: Mesh, grid: &[f64], block: &Block) -> Vec<f64> {
    cells(block).map(|cell| grid[index(mesh, cell)]).collect()
}

fn random_charge(mesh: Mesh) -> Vec<f64> {
    (0..mesh.cells()).map(|cell| Seeded::new(3, "charge").real(cell)).collect()
}

/// All of φ and of the backend's G on every rank. The solver is made for other spacings, and rebuilt.
fn solve<K: Kernels>(
    group: &Group,
    kernels: &K,
    mesh: Mesh,
    planes: &Partition,
    charge: &[f64],
) -> Result<[Vec<f64>; 2]> {
    let (memory, own) = (kernels.memory(), planes.range(group.rank()));
    let charge = block_of(mesh, charge, &mesh.slab(own.clone()));
    let mut solver = Slabs::new(group, kernels, Mesh::new(mesh.shape(), [2.0; 3])?, own)?;
    let mut potential = memory.upload(&vec![f64::NAN; charge.len()])?;
    solver.rebuild(mesh.spacing())?;
    let charge = memory.upload(&charge)?;
    solver.solve(&charge, &mut potential)?;
    Ok([memory.download(&potential)?, memory.download(solver.green_table())?]
        .map(|part| group.all_gather(&part).concat()))
}

fn solve_evenly<K: Kernels>(group: &Group, kernels: &K, mesh: Mesh, charge: &[f64]) -> Vec<f64> {
    let [potential, _] = solve(group, kernels, mesh, &Partition::even(mesh.shape()[0], group.size()), charge).unwrap();
    potential
}

/// φ at `p` by the definition.
fn direct_sum(mesh: Mesh, table: &[f64], charge: &[f64], p: [usize; 3]) -> f64 {
    let term = |(q, charge): ([usize; 3], &f64)| table[index(mesh, [0, 1, 2].map(|d| p[d].abs_diff(q[d])))] * charge;
    mesh.spacing().iter().product::<f64>() / (4.0 * PI) * cells(&whole(mesh)).zip(charge).map(term).sum::<f64>()
}

/// Uneven slabs, some of them empty, and gathered blocks give the same bits. These and the reference
/// match the direct sum.
fn check_any_mesh<K: Kernels>(job: &Job, kernels: &K, cases: u32, shapes: impl Strategy<Value = [usize; 3]>) {
    let edge = || prop_oneof![Just(1.0), Just(1000.0), 1e-3..10.0];
    let (group, cuts) = (&job.world.group, prop::collection::vec(0.0..1.0, 7));
    job.for_all(cases, (shapes, [edge(), edge(), edge()], cuts), |(shape, spacing, cuts): (_, _, Vec<f64>)| {
        let mesh = Mesh::new(shape, spacing)?;
        let mut bounds: Vec<_> = cuts.iter().chain(&[0.0, 1.0]).map(|cut| (cut * shape[0] as f64) as usize).collect();
        bounds.sort();
        let (planes, charge) =
            (Partition::from_counts(bounds.windows(2).map(|pair| pair[1] - pair[0])), random_charge(mesh));
        let [potential, table] = solve(group, kernels, mesh, &planes, &charge)?;

        let (slab, block) = (mesh.slab(planes.range(group.rank())), even_block(shape, group.rank(), group.size()));
        let expected = reference::solve(group, mesh, &block_of(mesh, &table, &slab), &block_of(mesh, &charge, &slab));
        let mut gathered = vec![f64::NAN; cells(&block).count()];
        let route = if cuts[0] < 0.3 { Route::Mpi } else { Route::Ipc };
        Gathered::new(group, kernels, mesh, block.clone(), route)?
            .solve(&block_of(mesh, &charge, &block), &mut gathered)?;

        ensure!(gathered == block_of(mesh, &potential, &block), "the layouts differ");
        let direct: Vec<f64> = cells(&slab).map(|p| direct_sum(mesh, &table, &charge, p)).collect();
        for (name, values) in [("solver", block_of(mesh, &potential, &slab)), ("reference", expected.potential)] {
            let comparison = Comparison::within(&values, |cell| (direct[cell], expected.bound));
            ensure!(comparison.passed(), "the {name} misses the direct sum: {comparison:?}");
        }
        Ok(())
    });
}

fn erf(x: f64) -> f64 {
    // The series with positive terms, which does not cancel.
    let terms = (1..300).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    2.0 / PI.sqrt() * (-x * x).exp() * terms.sum::<f64>()
}

fn check_gaussian<K: Kernels>(group: &Group, kernels: &K) {
    const SIGMA: f64 = 1.0 / 6.0;
    for (side, known_error) in [(16, 4.575005e-3), (32, 1.222651e-3), (64, 3.107532e-4)] {
        let h = 2.0 / side as f64;
        let mesh = Mesh::new([side; 3], [h; 3]).unwrap();
        let radius = |cell: [usize; 3]| cell.iter().map(|&i| ((i as f64 + 0.5) * h - 1.0).powi(2)).sum::<f64>().sqrt();
        let radii: Vec<f64> = cells(&whole(mesh)).map(radius).collect();
        let density = |r: &f64| (-r * r / (2.0 * SIGMA * SIGMA)).exp() / (2.0 * PI * SIGMA * SIGMA).powf(1.5);
        let potential = solve_evenly(group, kernels, mesh, &radii.iter().map(density).collect::<Vec<_>>());
        let (mut errors, mut squares) = (0.0, 0.0);
        for (r, found) in radii.iter().zip(potential) {
            let exact = erf(r / (SIGMA * 2f64.sqrt())) / (4.0 * PI * r);
            (errors, squares) = (errors + (found - exact).powi(2), squares + exact * exact);
        }
        approx::assert_relative_eq!((errors / squares).sqrt(), known_error, max_relative = 1e-6);
    }
}

/// Nothing wraps around, even from the far side of an axis that has no cell to spare.
fn check_corners<K: Kernels>(group: &Group, kernels: &K) {
    let mesh = Mesh::new([16; 3], [0.3, 0.7, 1.9]).unwrap();
    let (green, coupling) = (Green::new(mesh.spacing()), 0.3 * 0.7 * 1.9 / (4.0 * PI));
    for corner in cells(&[0..2, 0..2, 0..2]).map(|corner| corner.map(|side| 15 * side)) {
        let charge: Vec<f64> = cells(&whole(mesh)).map(|cell| f64::from(cell == corner)).collect();
        for (cell, found) in cells(&whole(mesh)).zip(solve_evenly(group, kernels, mesh, &charge)) {
            let expected = coupling * green.at([0, 1, 2].map(|d| cell[d].abs_diff(corner[d]))).0;
            approx::assert_relative_eq!(found, expected, max_relative = 1e-11);
        }
    }
}

/// A rank that is given the wrong array fails, and the others get NaN instead of waiting for it.
fn check_misuse<K: Kernels>(group: &Group, kernels: &K) {
    let (mesh, memory, rank) = (Mesh::new([16; 3], [1.0; 3]).unwrap(), kernels.memory(), group.rank());
    let refusal = Slabs::new(group, kernels, mesh, 0..8).err().unwrap().to_string();
    assert_eq!(refusal, "the ranks own the planes [0..8, 0..8], and not 0..16 in rank order");

    let mut solver = Slabs::new(group, kernels, mesh, 8 * rank..8 * rank + 8).unwrap();
    let (charge, mut potential) = (vec![0.5; 2048 - rank], memory.zeros(2048).unwrap());
    assert_eq!(solver.solve(&memory.upload(&charge).unwrap(), &mut potential).is_ok(), rank == 0);
    assert!(rank == 1 || memory.download(&potential).unwrap().iter().all(|value| value.is_nan()));

    let mut gathered = Gathered::new(group, kernels, mesh, even_block([16; 3], rank, 2), Route::Ipc).unwrap();
    assert!(gathered.solve(&charge, &mut [0.0; 2048]).unwrap_err().to_string().contains("the charge has 2047"));
    assert!(gathered.rebuild_and_solve([0.0; 3], &[0.5; 2048], &mut [0.0; 2048]).is_err());
}

fn check_known_answers<K: Kernels>(job: &Job, kernels: &K) {
    job.on_counts(&[1], |placement| check_gaussian(&placement.group, kernels));
    job.on_counts(&[2], |placement| {
        check_corners(&placement.group, kernels);
        check_misuse(&placement.group, kernels);
    });
}

fn small_shapes() -> impl Strategy<Value = [usize; 3]> {
    let long = (0..3usize, 17..320usize, [1..4usize, 1..4, 1..4]).prop_map(|(axis, cells, mut shape)| {
        shape[axis] = cells;
        shape
    });
    prop_oneof![[1..18usize, 1..18, 1..18], long]
}

#[test]
fn any_mesh_matches_the_direct_sum_in_both_layouts() {
    on_ranks(&[Backend::Cpu], |job| check_any_mesh(job, &Cpu, 40, small_shapes()));
}

#[test]
fn known_answers_hold_and_misuse_strands_nobody() {
    on_ranks(&[Backend::Cpu], |job| check_known_answers(job, &Cpu));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_any_mesh_matches_the_direct_sum_in_both_layouts() {
    let _shared = crate::GPU.read();
    // Each shape is compiled anew. Planes of more than 64² cells take the kernel's other path.
    on_ranks(&[Backend::Cuda], |job| {
        let cuda = Cuda::new(job.world.device()).unwrap();
        check_any_mesh(job, &cuda, 8, small_shapes());
        check_any_mesh(job, &cuda, 3, [65..90usize, 1..3, 65..90]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_known_answers_hold_and_misuse_strands_nobody() {
    let _shared = crate::GPU.read();
    on_ranks(&[Backend::Cuda], |job| check_known_answers(job, &Cuda::new(job.world.device()).unwrap()));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_is_at_most_64_bytes_for_each_cell() {
    let _alone = crate::GPU.write();
    on_ranks(&[Backend::Cuda], |job| {
        job.on_counts(&[1], |placement| {
            let (mesh, device) = (Mesh::new([256; 3], [1.0; 3]).unwrap(), placement.device());
            let before = device.free_bytes().unwrap();
            let mut solver = Slabs::new(&placement.group, &Cuda::new(device).unwrap(), mesh, 0..256).unwrap();
            let (charge, mut potential) = (device.zeros(mesh.cells()).unwrap(), device.zeros(mesh.cells()).unwrap());
            solver.solve(&charge, &mut potential).unwrap();
            let per_cell = (before - device.free_bytes().unwrap()) as f64 / mesh.cells() as f64;
            assert!((16.0..=64.0).contains(&per_cell), "{per_cell} bytes for each cell");
        });
    });
}
