//! Words and numbers on the lines of a text.

use std::borrow::Cow;

/// Messages quote no more of a word than this.
const LONGEST_QUOTE: usize = 40;

pub(super) struct Scanner<'a> {
    pub rest: &'a [u8],
    /// How many lines lie before the present one.
    pub lines: usize,
}

#[inline(always)]
fn ends_word(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b' ' | b'\t' | b'\n' | b'\r' | b'%'))
}

/// The count and the value of up to 10 leading digits. The first eight are read as one word, since a
/// loop over them would be most of the time of a line.
#[inline(always)]
fn leading_digits(text: &[u8]) -> Option<(usize, usize)> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let (word, rest) = text.first_chunk::<10>()?.split_first_chunk()?;
    let word = u64::from_le_bytes(*word) ^ (EACH_BYTE * u64::from(b'0'));
    let above_nine = (word.wrapping_add(EACH_BYTE * (127 - 9)) | word) & (EACH_BYTE * 128);
    let count = above_nine.trailing_zeros() / 8;
    // Neighbouring digits merge into pairs, then fours, then all eight.
    let mut number = word.checked_shl(64 - 8 * count)?;
    number = number.wrapping_mul(10).wrapping_add(number >> 8) & 0x00ff_00ff_00ff_00ff;
    number = number.wrapping_mul(100).wrapping_add(number >> 16) & 0x0000_ffff_0000_ffff;
    number = number.wrapping_mul(10_000).wrapping_add(number >> 32) & 0xffff_ffff;
    let more = rest.iter().take_while(|byte| count == 8 && byte.is_ascii_digit());
    Some(more.fold((count as usize, number as usize), |(count, number), byte| {
        (count + 1, 10 * number + usize::from(byte - b'0'))
    }))
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text, lines: 0 }
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        while let [b' ' | b'\t', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    /// Whether nothing but a comment is left on this line.
    #[inline(always)]
    pub fn at_line_end(&mut self) -> bool {
        self.skip_blanks();
        ends_word(self.rest)
    }

    /// Moves to the next line, and returns what was left of this one.
    #[inline(always)]
    pub fn next_line(&mut self) -> &'a [u8] {
        let length = match self.rest {
            [b'\n' | b'\r', ..] => 0,
            rest => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
        };
        let (line, rest) = self.rest.split_at(length);
        self.rest = match rest {
            [b'\r', b'\n', rest @ ..] | [_, rest @ ..] => rest,
            [] => rest,
        };
        self.lines += 1;
        line
    }

    /// The next word, for a message or for the slow ways of reading a number.
    pub fn word(&mut self) -> Cow<'a, str> {
        self.skip_blanks();
        let length = (0..self.rest.len()).find(|&length| ends_word(&self.rest[length..])).unwrap_or(self.rest.len());
        String::from_utf8_lossy(self.rest.split_off(..length).expect("the word lies in the text"))
    }

    /// A whole number, which the message calls `what` if it is none. One too large to hold is `usize::MAX`.
    #[inline(always)]
    pub fn count(&mut self, what: &str) -> Result<usize, String> {
        self.skip_blanks();
        if let Some((digits, number)) = leading_digits(self.rest)
            && ends_word(&self.rest[digits..])
        {
            self.rest = &self.rest[digits..];
            return Ok(number);
        }
        self.unusual_count(what)
    }

    #[cold]
    fn unusual_count(&mut self, what: &str) -> Result<usize, String> {
        let word = self.word();
        match word.parse::<usize>() {
            Ok(number) => Ok(number),
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => Ok(usize::MAX),
            Err(_) if word.is_empty() => Err(format!("the {what} is missing")),
            Err(_) => Err(format!("the {what} is {}, which is not a whole number", quote(&word))),
        }
    }

    #[inline(always)]
    pub fn value(&mut self) -> Result<f64, String> {
        self.skip_blanks();
        match fast_float2::parse_partial::<f64, _>(self.rest) {
            Ok((value, length)) if value.is_finite() && ends_word(&self.rest[length..]) => {
                self.rest = &self.rest[length..];
                Ok(value)
            }
            _ => self.unusual_value(),
        }
    }

    #[cold]
    fn unusual_value(&mut self) -> Result<f64, String> {
        let word = self.word();
        match from_fortran(&word).parse::<f64>() {
            Ok(value) if value.is_infinite() && word.contains(|letter: char| letter.is_ascii_digit()) => {
                Err(format!("the value {} is too large for a double", quote(&word)))
            }
            Ok(value) => Ok(value),
            Err(_) if word.is_empty() => Err("the value is missing".into()),
            Err(_) if word.contains(',') => {
                Err(format!("the value {} has a decimal comma; write a point", quote(&word)))
            }
            Err(_) => Err(format!("the value {} is not a number", quote(&word))),
        }
    }
}

/// Fortran writes the exponent of a double with D, and one of three digits with no letter: `0.25-101`.
fn from_fortran(word: &str) -> String {
    match word.as_bytes() {
        [.., b'0'..=b'9' | b'.', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] if word.contains('.') => {
            let (mantissa, exponent) = word.split_at(word.len() - 4);
            format!("{mantissa}e{exponent}")
        }
        _ => word.replace(['D', 'd'], "e"),
    }
}

pub(super) fn quote(word: &str) -> String {
    format!("{:?}", word.chars().take(LONGEST_QUOTE).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_of_every_length_are_read() {
        for length in 1..=13 {
            let digits = &"9081726354091"[..length];
            let line = format!("{digits} 1 0.123456789");
            assert_eq!(Scanner::new(line.as_bytes()).count("row"), Ok(digits.parse().unwrap()));
        }
        assert!(Scanner::new(b"12:4 1 0.123456789").count("row").is_err());
    }
}
