//! Matrix Market files as people save them.

use std::fmt::Write as _;
use std::io::Write as _;

use rankproof_harness::Backend;
use rankproof_sparse::market;
use rankproof_validation::{Job, on_ranks};

const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

type Entries = Vec<(usize, u32, f64)>;

/// The entries by row and column, or the error without the folder. One and three ranks must agree.
fn read(job: &Job, name: &str, bytes: impl AsRef<[u8]>) -> Result<Entries, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let results = job.on_counts(&[1, 3], |placement| {
        let rows = market::read(&placement.group, &path)
            .map_err(|error| error.to_string().rsplit_once('/').unwrap().1.to_string())?;
        let own = rows.partition.range(placement.group.rank()).enumerate().flat_map(|(local, row)| {
            let (columns, values) = rows.local.row(local);
            columns.iter().zip(values).map(move |(&column, &value)| (row, column, value))
        });
        Ok(placement.group.all_gather(&own.collect::<Entries>()).concat())
    });
    assert!(results.windows(2).all(|pair| pair[0] == pair[1]), "{name} depends on the rank count");
    job.world.group.broadcast(0, results.into_iter().next())
}

#[test]
fn untidy_files_read_as_clean_ones() {
    on_ranks(&[Backend::Cpu], |job| {
        let clean = format!("{GENERAL}2 3 3\n1 1 0.5\n2 3 150\n2 1 0\n");
        let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzipped.write_all(clean.as_bytes()).unwrap();
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let untidy = "\u{feff}\n%%matrixmarket MATRIX\tCoordinate Real General\r\n% note\r\n\r\n 2\t3 3 \r\n\
                      +1 1 .5\r\n\r\n% note\r\n2  3\t1.5D+02 % note\r\n2 1 0.";
        let files: [(&str, Vec<u8>); 5] = [
            ("clean.mtx", clean.clone().into()),
            ("a.mtx.gz", gzipped.finish().unwrap()),
            ("utf16.mtx", utf16),
            ("cr.mtx", clean.replace('\n', "\r").into()),
            ("untidy.mtx", untidy.into()),
        ];
        for (name, bytes) in files {
            assert_eq!(read(job, name, bytes), Ok(vec![(0, 0, 0.5), (1, 0, 0.0), (1, 2, 150.0)]), "{name}");
        }
    });
}

#[test]
fn triangles_are_mirrored_and_duplicates_add_up() {
    on_ranks(&[Backend::Cpu], |job| {
        let entries =
            |kind: &str, body: &str| read(job, "a.mtx", format!("%%MatrixMarket matrix {kind}\n{body}")).unwrap();
        assert_eq!(
            entries("coordinate pattern symmetric", "2 2 2\n1 1\n1 2\n"),
            [(0, 0, 1.0), (0, 1, 1.0), (1, 0, 1.0)]
        );
        assert_eq!(
            entries("coordinate real symmetric", "3 3 3\n1 2 1\n3 1 5\n1 2 1\n"),
            [(0, 1, 2.0), (0, 2, 5.0), (1, 0, 2.0), (2, 0, 5.0)]
        );
        assert_eq!(entries("coordinate integer skew-symmetric", "2 2 1\n2 1 4\n"), [(0, 1, -4.0), (1, 0, 4.0)]);
        assert_eq!(entries("coordinate real general", "1 2 3\n1 2 1\n1 1 7\n1 2 2\n"), [(0, 0, 7.0), (0, 1, 3.0)]);
        assert_eq!(
            entries("array real general", "2 2\n1\n2\n3\n4\n"),
            [(0, 0, 1.0), (0, 1, 3.0), (1, 0, 2.0), (1, 1, 4.0)]
        );
        assert_eq!(
            entries("array real symmetric", "2 2\n1\n2\n3\n"),
            [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 2.0), (1, 1, 3.0)]
        );
        assert_eq!(entries("array real skew-symmetric", "2 2\n5\n"), [(0, 1, -5.0), (1, 0, 5.0)]);
    });
}

#[test]
fn an_exponent_of_three_digits_needs_no_letter() {
    on_ranks(&[Backend::Cpu], |job| {
        let value =
            |word: &str| read(job, "a.mtx", format!("{GENERAL}1 1 1\n1 1 {word}\n")).map(|entries| entries[0].2);
        assert_eq!(["0.25-101", "-.5+300", "1.5D-101"].map(value), [0.25e-101, -0.5e300, 1.5e-101].map(Ok));
        assert!(["1-101", "0.25-10", "0.25-1010", "1.0+999"].map(value).iter().all(Result::is_err));
    });
}

#[test]
fn places_and_lines_carry_across_chunks() {
    on_ranks(&[Backend::Cpu], |job| {
        const ORDER: usize = 500;
        let mut text = format!("%%MatrixMarket matrix array real symmetric\n{ORDER} {ORDER}\n");
        for (column, row) in (0..ORDER).flat_map(|column| (column..ORDER).map(move |row| (column, row))) {
            writeln!(text, "{:40}", row * ORDER + column).unwrap();
        }
        let entries = read(job, "a.mtx", &text).unwrap();
        let expected = |row: usize, column: usize| (row.max(column) * ORDER + row.min(column)) as f64;
        assert_eq!(entries.len(), ORDER * ORDER);
        assert!(entries.into_iter().all(|(row, column, value)| value == expected(row, column as usize)));
        assert_eq!(
            read(job, "a.mtx", text + "1\n").unwrap_err(),
            "a.mtx line 125253: there are more entries than the 125250 declared"
        );
    });
}

#[test]
fn refusals_name_file_line_and_cause() {
    on_ranks(&[Backend::Cpu], |job| {
        let bodies = [
            "5 5 1\n9 1 2\n",
            "5 5 1\n1 0 2\n",
            "5 5 2\n1 1 2\n",
            "5 5 1\n1 1 2\n\n2 2 2\n3 3 x\n",
            "5 5 1\n1 1 2 3\n",
            "5 5 1\n1 1\n",
            "5 5 1\n1 1 2,5\n",
            "5 5 1\n1.5 1 2\n",
            "5 5 1\n1 1 1e999\n",
            "5 5\n",
            "3000000000 5 1\n",
            "5 5 99999999999999999999999\n",
            "",
        ];
        let others = [
            "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 2 3\n",
            "%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 1\n2 2 3\n",
            "%%MatrixMarket matrix coordinate real symmetric\n2 3 0\n",
            "1 1 1\n1 1 2\n",
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n3 2 1\n2 3 1\n1 1 5\n2 1 3\n1 2 3\n",
            "%%MatrixMarket matrix coordinate real skew-symmetric\n3 3 2\n1 3 -2\n3 1 2\n",
            "%%MatrixMarket matrix coordinate real hermitian\n2 2 2\n2 1 2\n1 2 2\n",
        ];
        let files = bodies.map(|body| format!("{GENERAL}{body}")).into_iter().chain(others.map(String::from));
        let messages: Vec<String> = files.map(|text| read(job, "a.mtx", text).unwrap_err()).collect();
        if job.world.group.is_root() {
            insta::assert_snapshot!("refusals", messages.join("\n"));
        }
    });
}
