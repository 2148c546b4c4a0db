//! Every format and vector operation on every backend. `RANKPROOF_MATRICES` lists more files to
//! multiply with, separated by colons.

use rankproof_harness::{Backend, Workload, bench};
use rankproof_sparse::cases::{Input, Sparse};
use rankproof_sparse::{Format, Generator};

fn workloads(backend: Backend) -> Vec<Box<dyn Workload>> {
    let (side7, side27, order, longest) = match backend {
        _ if bench::is_trial_run() => (8, 6, 1000, 1 << 16),
        Backend::Cpu => (128, 80, 1 << 20, 1 << 24),
        Backend::Cuda | Backend::Vendor => (256, 160, 1 << 22, 1 << 27),
    };
    let for_any_matrix: &[_] =
        if backend == Backend::Vendor { &[Format::Csr, Format::Coo] } else { &[Format::Csr, Format::Auto] };
    let stencils = [Generator::Stencil7(side7), Generator::Stencil27(side27)].map(Input::Generated);
    let files: Vec<_> =
        std::env::var_os("RANKPROOF_MATRICES").iter().flat_map(std::env::split_paths).map(Input::File).collect();
    let irregular = [Input::Generated(Generator::Powerlaw(order))].into_iter().chain(files);

    let products = stencils.into_iter().map(|input| Sparse::products(input, &[]));
    let products = products.chain(irregular.map(|input| Sparse::products(input, for_any_matrix)));
    let vectors = [1 << 15, 1 << 20, longest].map(|length| Sparse::everything(Input::Vectors(length)));
    products.chain(vectors).map(|sparse| Box::new(sparse) as _).collect()
}

fn main() -> anyhow::Result<()> {
    bench::main(workloads)
}
