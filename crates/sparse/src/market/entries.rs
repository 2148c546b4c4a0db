//! The lines after the header.

use bytemuck::{Pod, Zeroable};

use super::Position;
use super::header::{Header, Symmetry};
use super::scanner::{Scanner, quote};

/// Indices count from 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

/// A piece of the file, up to its first flaw.
pub(super) struct Parsed {
    pub entries: Vec<Entry>,
    pub length: Position,
    pub flaw: Option<String>,
}

/// Parses whole lines. More than `room` entries are a flaw.
pub(super) fn parse(header: &Header, text: &[u8], room: usize) -> Parsed {
    let mut entries = Vec::with_capacity(memchr::memchr_iter(b'\n', text).count() + 1);
    let (mut scanner, mut flaw) = (Scanner::new(text), None);
    while !scanner.rest.is_empty() {
        if !scanner.at_line_end() {
            match parse_entry(header, &mut scanner) {
                Ok(entry) if entries.len() < room => entries.push(entry),
                outcome => {
                    let surplus = || format!("there are more entries than the {} declared", header.entries);
                    flaw = Some(outcome.err().unwrap_or_else(surplus));
                    break;
                }
            }
        }
        scanner.next_line();
    }
    Parsed { length: Position { lines: scanner.lines, entries: entries.len() }, entries, flaw }
}

#[inline(always)]
fn parse_entry(header: &Header, line: &mut Scanner) -> Result<Entry, String> {
    let banner = header.banner;
    let (row, column) = if banner.is_array {
        (0, 0)
    } else {
        (index(line, "row", header.rows)?, index(line, "column", header.columns)?)
    };
    let value = if banner.is_pattern { 1.0 } else { line.value()? };
    if !line.at_line_end() {
        return Err(format!("there is a surplus column, {}", quote(&line.word())));
    }
    if banner.symmetry == Symmetry::Skew && !banner.is_array && row == column && value != 0.0 {
        return Err(format!("the diagonal of a skew-symmetric matrix is zero, not {value}"));
    }
    Ok(Entry { row, column, value })
}

#[inline(always)]
fn index(line: &mut Scanner, what: &str, declared: usize) -> Result<u32, String> {
    match line.count(what)? {
        0 => Err(format!("{what} 0 is out of range: Matrix Market counts from 1")),
        number if number > declared => Err(format!("{what} {number} is outside the {declared} {what}s declared")),
        number => Ok(number as u32 - 1),
    }
}

/// Gives an array's values their places, and puts its mirror image after each entry off the diagonal of a
/// symmetric matrix. `first` entries come before these.
pub(super) fn complete(header: &Header, mut entries: Vec<Entry>, first: usize) -> Vec<Entry> {
    if header.banner.is_array && !entries.is_empty() {
        place(header, &mut entries, first);
    }
    let sign = match header.banner.symmetry {
        Symmetry::General => {
            entries.shrink_to_fit();
            return entries;
        }
        Symmetry::Symmetric => 1.0,
        Symmetry::Skew => -1.0,
    };
    let mut both = Vec::with_capacity(2 * entries.len());
    for entry in entries {
        both.push(entry);
        if entry.row != entry.column {
            both.push(Entry { row: entry.column, column: entry.row, value: sign * entry.value });
        }
    }
    both.shrink_to_fit();
    both
}

fn place(header: &Header, entries: &mut [Entry], first: usize) {
    let top_row = |column: usize| match header.banner.symmetry {
        Symmetry::General => 0,
        Symmetry::Symmetric => column,
        Symmetry::Skew => column + 1,
    };
    let (mut column, mut row) = match header.banner.symmetry {
        Symmetry::General => (first / header.rows, first % header.rows),
        _ => (0, top_row(0) + first),
    };
    for entry in entries {
        while row >= header.rows {
            column += 1;
            row = row - header.rows + top_row(column);
        }
        (entry.row, entry.column) = (row as u32, column as u32);
        row += 1;
    }
}
