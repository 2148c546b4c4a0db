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
        const SAFE_DIGITS: usize = 18;
        self.skip_blanks();
        let (mut digits, mut number) = (0, 0usize);
        while let Some(digit @ 0..=9) = self.rest.get(digits).map(|byte| byte.wrapping_sub(b'0')) {
            number = number.wrapping_mul(10).wrapping_add(usize::from(digit));
            digits += 1;
        }
        if (1..=SAFE_DIGITS).contains(&digits) && ends_word(&self.rest[digits..]) {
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
        // Fortran writes the exponent of a double with D.
        match word.replace(['D', 'd'], "e").parse::<f64>() {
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

pub(super) fn quote(word: &str) -> String {
    format!("{:?}", word.chars().take(LONGEST_QUOTE).collect::<String>())
}
