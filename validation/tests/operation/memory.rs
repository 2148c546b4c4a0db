//! Copies between ordinary and device memory, which every check relies on.

use rankproof_gpu::Device;
use rankproof_numerics::{Memory, threads};

#[test]
#[ignore = "needs a GPU"]
fn gpu_large_arrays_go_up_and_come_down_whole() {
    let device = Device::open(0).unwrap();
    // Staging starts at 128 MiB, in pieces of 32 MiB that these elements do not divide.
    for len in [0, 7, (128 << 20) / 12, (128 << 20) / 12 + 1, 15_000_017] {
        let values = threads::tabulate(0..len, |index| [index as u32, 1, !index as u32]);
        let (on_device, mut read) = (device.upload(&values).unwrap(), vec![[0; 3]; len]);
        device.read(&on_device, &mut read).unwrap();
        assert!(read == values && device.download(&on_device).unwrap() == values, "{len} elements");
    }
}
