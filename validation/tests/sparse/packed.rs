//! Matrices and arrays that are compressed, in archives, or piped.

use std::io::{Cursor, Write};

use rankproof_validation::{Finished, Rankproof, read_npy, write_npy};

const MATRIX: &[u8] = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 2\n2 2 -1\n";
const OTHER_MATRIX: &[u8] = b"%%MatrixMarket matrix array real general\n1 2\n10\n1\n";
const PRODUCT: &str = "--output y.npy --format csr --backend cpu --repeat 1";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A folder with the matrix and x, and the bytes of x.
fn with_inputs() -> (Rankproof, Vec<u8>) {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("a.mtx", MATRIX);
    write_npy(&rankproof.path("x.npy"), &[2], &[0.5, 3.0]);
    let x = std::fs::read(rankproof.path("x.npy")).unwrap();
    (rankproof, x)
}

fn product(rankproof: &Rankproof, arguments: &str) -> Vec<f64> {
    rankproof.run(&format!("sparse {arguments} {PRODUCT}")).expect_status(0);
    read_npy(&rankproof.path("y.npy")).1
}

#[test]
fn compression_is_told_by_content_and_every_stream_is_read() {
    let bzip2 = |bytes: &[u8]| {
        let mut packed = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        packed.write_all(bytes).unwrap();
        packed.finish().unwrap()
    };
    let (rankproof, x) = with_inputs();
    for pack in [gzip, bzip2, |bytes: &[u8]| zstd::encode_all(bytes, 0).unwrap(), <[u8]>::to_vec] {
        let in_two_streams = |bytes: &[u8]| [pack(&bytes[..20]), pack(&bytes[20..])].concat();
        rankproof.write("matrix.gz", in_two_streams(MATRIX));
        rankproof.write("vector", in_two_streams(&x));
        assert_eq!(product(&rankproof, "matrix.gz --x vector"), [1.0, -3.0]);
    }
    rankproof.write("matrix", include_bytes!("../../data/diagonal.mtx.xz"));
    assert_eq!(product(&rankproof, "matrix --x x.npy"), [1.0, -3.0]);
}

#[test]
fn an_archive_gives_its_only_member_its_main_matrix_or_the_one_named() {
    let (rankproof, x) = with_inputs();
    rankproof.write("A.tar.gz", gzip(&tar(&[("A/A_b.mtx", OTHER_MATRIX), ("A/A.mtx", MATRIX)])));
    rankproof.write("x.npz", zip(&[("arr_0.npy", &x), ("__MACOSX/._arr_0.npy", b"attributes")]));
    rankproof.write("both.npz", zip(&[("other.npy", b""), ("x.npy", &x)]));
    assert_eq!(product(&rankproof, "A.tar.gz --x x.npz --np 3"), [1.0, -3.0]);
    assert_eq!(product(&rankproof, "A.tar.gz/A_b.mtx --x both.npz/x"), [8.0]);
}

#[test]
fn a_pipe_is_read_like_a_file() {
    let (rankproof, x) = with_inputs();
    for (bytes, arguments) in [(gzip(&tar(&[("a.mtx", MATRIX)])), "pipe --x x.npy"), (x, "a.mtx --x pipe")] {
        let pipe = rankproof.path("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let writer = std::thread::spawn(move || std::fs::write(&pipe, bytes));
        assert_eq!(product(&rankproof, arguments), [1.0, -3.0]);
        writer.join().unwrap().unwrap();
        std::fs::remove_file(rankproof.path("pipe")).unwrap();
    }
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused_with_its_cause() {
    let (rankproof, x) = with_inputs();
    let (packed, archive) = (gzip(MATRIX), tar(&[("a.mtx", MATRIX), ("b.mtx", OTHER_MATRIX)]));
    rankproof.write("two.tar", &archive);
    rankproof.write("cut.tar", &archive[..520]);
    rankproof.write("cut.gz", &packed[..packed.len() - 9]);
    rankproof.write("two.npz", zip(&[("u.npy", &x), ("v.npy", &x)]));
    rankproof.write("scipy.npz", zip(&[("indices.npy", &x), ("format.npy", &x)]));
    rankproof.write("long.gz", gzip(&[&x[..], &[0; 99]].concat()));
    let arguments = [
        "two.tar",
        "two.tar/c.mtx",
        "cut.tar",
        "cut.gz",
        "scipy.npz",
        "two.npz",
        "a.mtx/a",
        "a.mtx --x two.npz",
        "a.mtx --x long.gz",
    ];
    let refusal = |arguments| rankproof.run(&format!("sparse {arguments} {PRODUCT} --np 2")).expect_status(2).stderr;
    insta::assert_snapshot!(arguments.map(refusal).concat());
}

#[test]
fn what_would_unpack_past_the_memory_ends_early_and_says_so() {
    let (rankproof, _) = with_inputs();
    let header = format!("{:<117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000000000,), }");
    rankproof.write("x.gz", gzip(&[b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[0; 999]].concat()));
    let start = "%%MatrixMarket matrix coordinate pattern symmetric\n9 9 60000000000\n";
    rankproof.write("a.gz", gzip((start.to_string() + &"1 1\n".repeat(1 << 21)).as_bytes()));
    for arguments in ["a.mtx --x x.gz", "a.gz"] {
        let mut command = rankproof.command(&format!("sparse {arguments} {PRODUCT}"));
        let finished = Finished::from(command.env("RAYON_NUM_THREADS", "2").output().unwrap()).expect_status(3);
        assert!(finished.stderr.contains("out of host memory"), "{finished:?}");
    }
}
