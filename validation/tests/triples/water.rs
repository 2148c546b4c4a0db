//! Water in the cc-pVDZ basis, whose E(T) pyscf has computed.

use std::path::Path;

use approx::assert_abs_diff_eq;
use ndarray::{ArrayD, ArrayView, Dimension, IxDyn};
use rankproof_harness::{Backend, Placement};
use rankproof_triples::{Arrays, Cpu, Cuda, Kernels, Shape, Tensor, Terms, Triples, Vendor, reference};
use rankproof_validation::{Job, on_ranks, write_npy};

pub const PYSCF_ENERGY: f64 = -0.003058707400120959;
pub const TOLERANCE: f64 = 1e-12;

/// The files are compiled in, so that the tests run on any machine.
macro_rules! files {
    ($($name:literal),*) => { [$(include_bytes!(concat!("../../data/water/", $name, ".npy"))),*] };
}
const FILES: [&[u8]; 7] = files!("eps_occ", "eps_vir", "t1", "t2", "v_pphh", "v_ppph", "v_hhhp");

pub struct Water([ArrayD<f64>; 7]);

impl Water {
    pub fn load() -> Self {
        Self(FILES.map(|bytes| {
            let file = npyz::NpyFile::new(bytes).unwrap();
            let shape: Vec<usize> = file.shape().iter().map(|&length| length as usize).collect();
            ArrayD::from_shape_vec(IxDyn(&shape), file.into_vec().unwrap()).unwrap()
        }))
    }

    pub fn tensor(&mut self, tensor: Tensor) -> &mut ArrayD<f64> {
        &mut self.0[tensor as usize]
    }

    pub fn save(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        for (tensor, array) in Tensor::ALL.iter().zip(&self.0) {
            let shape: Vec<u64> = array.shape().iter().map(|&length| length as u64).collect();
            write_npy(&folder.join(format!("{tensor}.npy")), &shape, &array.iter().copied().collect::<Vec<_>>());
        }
    }

    pub fn arrays(&self) -> Arrays<'_> {
        fn view<D: Dimension>(array: &ArrayD<f64>) -> ArrayView<'_, f64, D> {
            array.view().into_dimensionality().unwrap()
        }
        let [eps_occ, eps_vir, t1, t2, v_pphh, v_ppph, v_hhhp] = &self.0;
        Arrays {
            eps_occ: view(eps_occ),
            eps_vir: view(eps_vir),
            t1: view(t1),
            t2: view(t2),
            v_pphh: view(v_pphh),
            v_ppph: view(v_ppph),
            v_hhhp: view(v_hhhp),
        }
    }
}

#[test]
fn the_reference_gives_pyscfs_energy_and_numpys_samples() {
    let water = Water::load();
    let (inputs, shape) = (water.arrays(), Shape::new(5, 19).unwrap());
    let w = |triple| reference::w(&inputs, shape, triple, Terms::Both).map(|element| element.value);
    let energy = |triple| reference::energy(&inputs, triple, w(triple).view()).value;
    let triples = ndarray::indices([19; 3]).into_iter().filter(|(a, b, c)| a <= b && b <= c && a < c);
    assert_abs_diff_eq!(triples.map(|triple| energy(triple.into())).sum::<f64>(), PYSCF_ENERGY, epsilon = TOLERANCE);

    let expected: serde_json::Value = serde_json::from_str(include_str!("../../data/water/expected.json")).unwrap();
    for sample in expected["samples"].as_array().unwrap() {
        let indices = |key: &str| serde_json::from_value::<[usize; 3]>(sample[key].clone()).unwrap();
        assert_abs_diff_eq!(w(indices("abc"))[indices("ijk")], sample["W_ijk"].as_f64().unwrap(), epsilon = 1e-16);
        assert_abs_diff_eq!(energy(indices("abc")), sample["energy"].as_f64().unwrap(), epsilon = 1e-18);
    }
}

fn check_energy<K: Kernels>(job: &Job, kernels: &K) {
    let water = Water::load();
    let energy =
        |placement: &Placement| Triples::new(&placement.group, kernels, &water.arrays()).unwrap().energy().unwrap();
    let energies = job.on_counts(&[1, 3, 8], energy);
    assert_abs_diff_eq!(energies[0], PYSCF_ENERGY, epsilon = TOLERANCE);
    assert!(energies.iter().all(|energy| energy.to_bits() == energies[0].to_bits()), "{energies:?}");
}

#[test]
fn every_rank_count_gives_pyscfs_energy_with_the_same_bits() {
    on_ranks(&[Backend::Cpu], |job| check_energy(job, &Cpu));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_rank_count_gives_pyscfs_energy_with_the_same_bits() {
    on_ranks(&[Backend::Cuda], |job| {
        check_energy(job, &Cuda::new(job.world.device()).unwrap());
        check_energy(job, &Vendor::new(job.world.device()).unwrap());
    });
}
