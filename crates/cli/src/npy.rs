//! NumPy's `.npy` files, also compressed or in a `.npz`: floats or integers, either byte order, C or Fortran order.

use std::io::{self, Read, Write};
use std::ops::{Deref, Range};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use npyz::{DType, Endianness, TypeChar, WriterBuilder};
use rankproof_harness::{BadInput, InputArray, Output};
use rankproof_numerics::{BackendError, Host, Memory, threads};
use rankproof_ranks::{Group, deadline};
use rankproof_unpack::Input;
use rankproof_unpack::npy::read_header;

use crate::outputs::replace_file;

/// Converts the elements that start at the beginning of the bytes, so many elements apart.
type Decode = fn(&[u8], usize, &mut [f64]);

/// So much is unpacked between two looks at the free memory, which the node's other ranks use too.
const UNPACKED_AT_ONCE: usize = 1 << 26;

type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

/// An array. A plain file is mapped, so that only the parts that are read take memory; a packed one is held whole.
pub struct NpyFile {
    name: String,
    bytes: Bytes,
    data_start: usize,
    shape: Vec<usize>,
    /// In elements.
    strides: Vec<usize>,
    element_bytes: usize,
    decode: Decode,
}

impl NpyFile {
    /// A failure is [`BadInput`] that names the file, unless the memory is too small.
    pub fn open(path: &Path) -> Result<Self> {
        Input::open(path).map_err(Into::into).and_then(|mut input| Self::read(&mut input, path)).map_err(in_file(path))
    }

    /// Opens an archive once, and returns what opens `archive/NAME`, with failures as from [`open`](Self::open).
    pub fn open_archive(archive: &Path) -> Result<impl FnMut(&Path) -> Result<Self>> {
        let mut input = Input::open(archive).map_err(Into::into).map_err(in_file(archive))?;
        let folder = input.member.take().unwrap_or_default();
        Ok(move |path: &Path| {
            input.member = path.file_name().map(|name| folder.join(name));
            Self::read(&mut input, path).map_err(in_file(path))
        })
    }

    fn read(input: &mut Input, path: &Path) -> Result<Self> {
        let (header, data_start) = read_header(input.read("npy")?)?;
        let (element_bytes, decode) = decoder(&header.dtype())?;
        let as_sizes = |numbers: &[u64]| numbers.iter().map(|&number| number as usize).collect::<Vec<_>>();
        let (shape, strides) = (as_sizes(header.shape()), as_sizes(header.strides()));
        let needed = shape.iter().fold(element_bytes, |bytes, &length| bytes.saturating_mul(length));
        let bytes: Bytes = match input.plain_file()? {
            // SAFETY: nothing can rule out that another process changes the file; its bytes are only read as numbers.
            Some(file) => Box::new(unsafe { Mmap::map(file) }?),
            // One byte more shows a surplus, and lets the checksum be read.
            None => Box::new(unpack(input.read("npy")?, needed.saturating_add(data_start + 1))?),
        };
        let present = bytes.len().saturating_sub(data_start);
        ensure!(present >= needed, "the shape {shape:?} needs {needed} bytes of data, but there are {present}");
        ensure!(present == needed, "the shape {shape:?} needs {needed} bytes of data, but there are more");
        let name = path.file_name().unwrap_or_default().display().to_string();
        Ok(Self { name, data_start, bytes, shape, strides, element_bytes, decode })
    }
}

fn in_file(path: &Path) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match error.is::<BackendError>() {
        true => error.context(format!("unpacking {}", path.display())),
        false => BadInput(format!("{}: {error:#}", path.display())).into(),
    }
}

/// Up to `most` bytes. A small file can unpack to any size, so this fails as soon as the rest would not fit.
fn unpack(mut packed: impl Read, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < most {
        Host.require((most - bytes.len()) as u64)?;
        let piece = UNPACKED_AT_ONCE.min(most - bytes.len());
        bytes.reserve_exact(piece);
        if packed.by_ref().take(piece as u64).read_to_end(&mut bytes)? < piece {
            break;
        }
    }
    Ok(bytes)
}

fn decoder(dtype: &DType) -> Result<(usize, Decode)> {
    macro_rules! decode {
        ($number:ty, $from_bytes:ident) => {
            |bytes: &[u8], stride: usize, values: &mut [f64]| {
                let elements = bytes.as_chunks().0.iter().step_by(stride);
                values
                    .iter_mut()
                    .zip(elements)
                    .for_each(|(value, &element)| *value = <$number>::$from_bytes(element) as f64);
            }
        };
    }
    macro_rules! by_type {
        ($plain:ident: $($kind:ident $number:ty),*) => {$(
            if $plain.type_char() == TypeChar::$kind && $plain.size_field() == size_of::<$number>() as u64 {
                let big = $plain.endianness() == Endianness::Big;
                return Ok((size_of::<$number>(), if big { decode!($number, from_be_bytes) } else { decode!($number, from_le_bytes) }));
            }
        )*};
    }
    if let DType::Plain(plain) = dtype {
        by_type!(plain: Float f64, Float f32, Int i64, Int i32, Int i16, Int i8, Uint u64, Uint u32, Uint u16, Uint u8);
    }
    bail!("the elements are {}, not float64, float32 or integers", dtype.descr())
}

impl InputArray for NpyFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn read_into(&self, block: &[Range<usize>], values: &mut [f64]) {
        let inside = block.len() == self.shape.len()
            && block.iter().zip(&self.shape).all(|(range, &length)| range.end <= length);
        assert!(inside && values.len() == block.iter().map(Range::len).product::<usize>(), "the block does not fit");
        let (line_length, stride) =
            block.last().zip(self.strides.last()).map_or((1, 1), |(line, &stride)| (line.len(), stride.max(1)));
        threads::for_pieces(values, threads::LIGHT_WORK, |mut next, mut piece| {
            while !piece.is_empty() {
                let (mut rest, mut element) = (next, 0);
                for (range, stride) in block.iter().zip(&self.strides).rev() {
                    element += (range.start + rest % range.len()) * stride;
                    rest /= range.len();
                }
                let run =
                    piece.split_off_mut(..piece.len().min(line_length - next % line_length)).expect("the run fits");
                (self.decode)(&self.bytes[self.data_start + element * self.element_bytes..], stride, run);
                next += run.len();
            }
        });
        deadline::progress();
    }
}

/// Writes the ranks' parts as one array. Rank 0 holds one other rank's part at a time. Collective.
pub fn write(group: &Group, path: &Path, output: &Output) -> Result<()> {
    if !group.is_root() {
        group.send(0, &output.values);
        return group.agree(Ok(()));
    }
    let mut others = (1..group.size()).map(|rank| group.receive::<f64>(rank));
    let written = replace_file(path, |file: &mut dyn Write| -> io::Result<()> {
        let shape: Vec<u64> = output.shape.iter().map(|&length| length as u64).collect();
        let mut writer = npyz::WriteOptions::<f64>::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        writer.extend(output.values.iter().copied().chain(others.by_ref().flatten()))?;
        writer.finish()
    });
    // After a failure, the other ranks still wait to be heard.
    others.for_each(drop);
    group.agree(written.with_context(|| format!("cannot write {}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_with(header: &str, data: &[u8]) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let header = format!("{header:<117}\n");
        file.write_all(&[b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()).unwrap();
        file
    }

    #[test]
    fn big_endian_integers_in_fortran_order_read_as_c_order() {
        let data: Vec<u8> = [1i16, 4, 2, 5, 3, -6].iter().flat_map(|value| value.to_be_bytes()).collect();
        let file = file_with("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", &data);
        let array = NpyFile::open(file.path()).unwrap();
        assert_eq!(array.read_all(), [1.0, 2.0, 3.0, 4.0, 5.0, -6.0]);
        assert_eq!(array.read(&[1..2, 1..3]), [5.0, -6.0]);
    }

    #[test]
    fn a_shape_from_python_2_is_read() {
        let file = file_with("{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }", b"1L");
        let array = NpyFile::open(file.path()).unwrap();
        assert_eq!((array.shape(), array.read_all()), (&[1, 2][..], vec![49.0, 76.0]));
    }

    #[test]
    fn a_truncated_or_complex_file_is_refused_with_the_cause() {
        let refusal = |header, data: &[u8]| NpyFile::open(file_with(header, data).path()).err().unwrap().to_string();
        assert!(
            refusal("{'descr': '<f8', 'fortran_order': False, 'shape': (2,), }", &[0; 9]).contains("needs 16 bytes")
        );
        assert!(refusal("{'descr': '<c16', 'fortran_order': False, 'shape': (1,), }", &[0; 16]).contains("<c16"));
    }
}
