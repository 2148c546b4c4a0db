//! Every operation on square and real shapes: from ordinary and pinned memory, alone and hybrid, beside
//! the floors that the link and DGEMM set. A given input is a batch, such as `62x222x546`.

use anyhow::Result;
use rankproof_gpu::{Blas, Device, DeviceBuffer, Gemm, Operand, Pinned};
use rankproof_harness::{Backend, Case, Evidence, Fault, Placement, Problem, Trial, Work, Workload, Workloads, bench};
use rankproof_numerics::{Memory, Seeded, threads};
use rankproof_transform::Op;
use rankproof_transform::cases::{Batch, Inputs, Transform};

const BENZENE: [usize; 3] = [62, 222, 546];
/// Of its 218 items.
const PENTACENE: [usize; 3] = [24, 766, 1882];

fn usual(backend: Backend) -> Workloads {
    let (shapes, dgemm_order): (&[[usize; 3]], _) = match backend {
        _ if bench::is_trial_run() => (&[[5, 12, 17]], 64),
        Backend::Cpu => (&[[512, 128, 128], [32, 512, 512], [1, 2048, 2048], BENZENE, [2, 766, 1882]], 0),
        _ => (&[[1024, 128, 128], [64, 512, 512], [16, 2048, 2048], BENZENE, PENTACENE], 4096),
    };
    let mut workloads: Workloads = vec![Box::new(Floor::Dgemm(dgemm_order))];
    for &shape in shapes {
        let variants = || [Transform::generated(shape), Transform::generated(shape).in_pinned_memory()];
        let hybrid = variants().map(|alone| Transform { name: alone.name + " hybrid", hybrid: true, ..alone });
        let all = variants().into_iter().chain(hybrid.into_iter().filter(|_| backend == Backend::Cuda));
        workloads.extend(all.map(|transform| Box::new(transform) as _));
        workloads.extend([false, true].map(|and_down| Box::new(Floor::Link { shape, and_down }) as _));
    }
    workloads
}

fn given(input: &str) -> Result<Workloads> {
    let inputs = Inputs::new(&Op::ALL, Batch::Generated(bench::lengths(input)?), None, None, None)?;
    Ok(vec![Box::new(Transform::new(inputs))])
}

/// What the hardware does by itself.
#[derive(Clone, Copy)]
enum Floor {
    /// One product of square matrices that stay on the device.
    Dgemm(usize),
    /// A pinned batch goes up in one copy, while as much comes down or not.
    Link { shape: [usize; 3], and_down: bool },
}

impl Floor {
    /// Its name, the shape of its data, and how many buffers it has on each side.
    fn describe(self) -> (&'static str, [usize; 3], usize) {
        match self {
            Self::Dgemm(order) => ("dgemm", [1, order, order], 2),
            Self::Link { shape, and_down: false } => ("up", shape, 1),
            Self::Link { shape, and_down: true } => ("up-and-down", shape, 2),
        }
    }
}

impl Workload for Floor {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let (name, shape, _) = self.describe();
        let case =
            Case::new(format!("transform/floor/{name}"), Backend::Cuda, shape.map(|side| side.to_string()).join("x"));
        backends.contains(&Backend::Cuda).then_some(case).into_iter().collect()
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|_: &Case, _| -> Result<Box<dyn Trial>> {
            let ((_, shape, buffers), device) = (self.describe(), placement.device());
            let ends = (0..buffers).map(|_| End::new(device, shape.iter().product())).collect::<Result<_>>()?;
            Ok(Box::new(Hardware { floor: *self, blas: Blas::new(device)?, device: device.clone(), ends }))
        }))
    }
}

/// The same random values on both sides of the link, with a stream of their own.
struct End {
    stream: Device,
    host: Pinned<f64>,
    device: DeviceBuffer<f64>,
}

impl End {
    fn new(device: &Device, len: usize) -> Result<Self> {
        let (mut host, data) = (device.staging(len)?, Seeded::new(1, "floor"));
        threads::for_pieces(&mut host, threads::LIGHT_WORK, |first, piece| {
            piece.iter_mut().zip(first..).for_each(|(value, index)| *value = data.real(index));
        });
        Ok(Self { stream: device.fork()?, device: device.upload(&host)?, host })
    }
}

struct Hardware {
    floor: Floor,
    device: Device,
    blas: Blas,
    ends: Vec<End>,
}

impl Trial for Hardware {
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn execute(&mut self, _: &mut Fault) -> Result<()> {
        let (up, down) = self.ends.split_first_mut().expect("something goes up");
        if let Floor::Dgemm(n) = self.floor {
            let factor = Operand::new(&*up.device, n);
            self.blas.gemm(Gemm::new(n, n, n), factor, factor, Operand::new(&mut down[0].device, n))?;
            return Ok(self.device.synchronize()?);
        }
        // SAFETY: the stream is synchronised below, and a pinned buffer waits for it before it is freed.
        unsafe { up.stream.queue_write(&up.host, &mut up.device) }?;
        down.iter_mut().try_for_each(|down| down.stream.read(&down.device, &mut down.host))?;
        Ok(up.stream.synchronize()?)
    }

    fn observe(&mut self, _: &mut Evidence) -> Result<()> {
        unreachable!("a benchmark only executes")
    }

    fn work(&self) -> Work {
        unreachable!("a benchmark only executes")
    }
}

fn main() -> Result<()> {
    bench::main(usual, given)
}
