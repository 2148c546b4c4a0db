use rankproof_gpu::Source;

const ARCHITECTURES: [u32; 4] = [75, 80, 90, 100];

/// Each source compiles for every generation of GPU, which needs NVRTC but no GPU.
pub fn assert_compile(sources: &[Source]) {
    for source in sources {
        for architecture in ARCHITECTURES {
            let cubin = source.compile(architecture).unwrap_or_else(|error| panic!("sm_{architecture}: {error}"));
            assert!(cubin.starts_with(b"\x7fELF"));
        }
    }
}
