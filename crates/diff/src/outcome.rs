//! What a comparison has found, and how that is printed.

use std::fmt;

use rankproof_report::text::{counted, one_line};

use crate::element::{Element, Scalar};
use crate::tally::{CLASSES, FEW, Sample, Tally, Tolerance};

/// No more items than this are described.
const MOST_ITEMS: usize = 20;

/// What a [`Sample`]'s place means.
#[derive(Clone, Debug)]
pub(crate) enum Places {
    Array { shape: Vec<u64>, is_fortran: bool },
    Bytes,
    Matrix,
    Text,
}

/// Of one item.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// Their values cannot be paired, for this reason.
    Unlike(String),
    Values {
        element: Element,
        places: Places,
        tally: Tally,
    },
}

/// What differs between two files or folders. It displays as a report whose last line is the verdict.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) tolerance: Tolerance,
    /// The items that differ at all, with their names.
    items: Vec<(String, Outcome)>,
    values: u64,
}

/// The first thing that is beyond the tolerance.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    /// The file, with the array within it.
    pub item: String,
    /// What differs, in one line.
    pub description: String,
}

impl Places {
    fn show(&self, [first, second]: [u64; 2]) -> String {
        match self {
            Self::Bytes => format!("byte {first}"),
            // As the file counts them.
            Self::Matrix => format!("row {}, column {}", first + 1, second + 1),
            Self::Text => format!("line {first}, number {second}"),
            Self::Array { shape, is_fortran } => {
                let (mut rest, mut indices) = (first, vec![0; shape.len()]);
                for step in 0..shape.len() {
                    let axis = if *is_fortran { step } else { shape.len() - 1 - step };
                    (indices[axis], rest) = (rest % shape[axis], rest / shape[axis]);
                }
                format!("{indices:?}")
            }
        }
    }
}

impl Outcome {
    fn tally(&self) -> Option<&Tally> {
        if let Self::Values { tally, .. } = self { Some(tally) } else { None }
    }

    fn fails(&self) -> bool {
        self.tally().is_none_or(|tally| tally.failing > 0)
    }

    fn headline(&self) -> String {
        match self {
            Self::Unlike(why) => why.clone(),
            Self::Values { element, tally, .. } => {
                let (differing, values) = (tally.differing(), tally.values);
                let kind = if element.scalar == Scalar::Byte { "bytes".into() } else { format!("{element} values") };
                let beyond = match tally.failing {
                    0 => ", all within the tolerance".into(),
                    failing if failing < differing => format!(", {failing} beyond the tolerance"),
                    _ => String::new(),
                };
                format!("{differing} of {values} {kind} differ{beyond}")
            }
        }
    }

    fn details(&self) -> Vec<String> {
        let Self::Values { element, places, tally } = self else { return Vec::new() };
        let mut lines = Vec::new();
        let show = |sample: &Sample| show_sample(*element, places, sample);
        if tally.failing <= FEW as u64 {
            let has_bits = !matches!(places, Places::Text);
            lines.extend(
                tally.first.iter().map(|sample| {
                    show(sample) + &if has_bits { flipped_bits(*element, sample) } else { String::new() }
                }),
            );
        } else {
            lines.extend(tally.first.first().map(|first| format!("the first is {}", show(first))));
            lines.extend(tally.worst.iter().map(|worst| format!("the worst is {}", show(worst))));
        }
        if element.scalar.is_float() && tally.differing() > tally.failing.min(1) {
            lines.push(format!("by ulps: {}", histogram(tally)));
        }
        lines
    }
}

fn show_sample(element: Element, places: &Places, sample: &Sample) -> String {
    let apart = match sample.ulps {
        ulps if ulps < u64::MAX && element.scalar.is_float() => format!(", {} apart", counted(ulps as usize, "ulp")),
        _ => String::new(),
    };
    format!(
        "at {}: {} against {}{apart}",
        places.show(sample.place),
        element.show(sample.bits[0]),
        element.show(sample.bits[1])
    )
}

fn flipped_bits(element: Element, Sample { bits: [actual, expected], .. }: &Sample) -> String {
    let width = 8 * element.scalar.bytes();
    let mask = u128::from(actual[1] ^ expected[1]) << width | u128::from(actual[0] ^ expected[0]);
    match mask.count_ones() {
        1 => format!("; bit {} is flipped", mask.trailing_zeros()),
        bits => format!("; {bits} bits are flipped, {mask:#x}"),
    }
}

fn histogram(tally: &Tally) -> String {
    let title = |class: usize| match (CLASSES.get(class), CLASSES.get(class + 1)) {
        (Some(1), _) => "1".into(),
        (Some(first), Some(next)) => format!("{first} to {}", next - 1),
        (Some(_), None) => "2³² or more".into(),
        (None, _) => "NaN or infinite".to_string(),
    };
    let filled = tally.histogram.iter().enumerate().filter(|&(_, &count)| count > 0);
    Vec::from_iter(filled.map(|(class, count)| format!("{} ({count})", title(class)))).join(", ")
}

impl Comparison {
    pub(crate) fn new(tolerance: Tolerance) -> Self {
        Self { tolerance, items: Vec::new(), values: 0 }
    }

    pub(crate) fn add(&mut self, name: &str, outcome: Outcome) {
        self.values += outcome.tally().map_or(0, |tally| tally.values);
        if outcome.tally().is_none_or(|tally| tally.differing() > 0) {
            self.items.push((one_line(name), outcome));
        }
    }

    pub(crate) fn add_missing(&mut self, name: &str, is_in_first: bool) {
        let what = if name.is_empty() { "a single item, where the other has named ones" } else { "this" };
        self.add(
            name,
            Outcome::Unlike(format!("only the {} has {what}", if is_in_first { "first" } else { "second" })),
        );
    }

    /// Whether everything is within the tolerance.
    pub fn is_same(&self) -> bool {
        self.first_mismatch().is_none()
    }

    /// See [`Mismatch`].
    pub fn first_mismatch(&self) -> Option<Mismatch> {
        let (item, outcome) = self.items.iter().find(|(_, outcome)| outcome.fails())?;
        let first = match outcome {
            Outcome::Values { element, places, tally } => {
                format!(", the first {}", show_sample(*element, places, &tally.first[0]))
            }
            Outcome::Unlike(_) => String::new(),
        };
        Some(Mismatch { item: item.clone(), description: outcome.headline() + &first })
    }

    /// The least `ulps`, and the least `atol`, with which everything would pass. Either is enough, and either may
    /// not exist.
    pub fn needed_tolerance(&self) -> (Option<u64>, Option<f64>) {
        let mut needed = (Some(0), Some(0.0));
        for (_, outcome) in &self.items {
            let Outcome::Values { element, tally, .. } = outcome else { return (None, None) };
            if matches!(element.scalar, Scalar::Byte | Scalar::Bool) || tally.histogram[CLASSES.len()] > 0 {
                return (None, None);
            }
            needed.0 = needed.0.map(|ulps: u64| ulps.max(tally.most_ulps)).filter(|_| element.scalar.is_float());
            needed.1 = needed.1.map(|atol: f64| atol.max(tally.largest_distance));
        }
        // The two zeros differ by no distance.
        (needed.0, needed.1.filter(|&atol| atol > 0.0 && atol.is_finite()))
    }

    /// The verdict and its cause, in one line.
    pub fn verdict_line(&self) -> String {
        let tallies = self.items.iter().filter_map(|(_, outcome)| outcome.tally());
        let (differing, failing) =
            tallies.clone().fold((0, 0), |(all, bad), tally| (all + tally.differing(), bad + tally.failing));
        let (values, unlike) = (counted(self.values as usize, "value"), self.items.len() - tallies.count());
        let beyond = if self.tolerance.is_exact() { "" } else { " beyond the tolerance" };
        let causes = [
            (failing > 0).then(|| format!("{failing} of {values}{beyond}")),
            (unlike > 0).then(|| format!("{} missing or unlike", counted(unlike, "item"))),
        ];
        match (Vec::from_iter(causes.into_iter().flatten()).join("; "), differing) {
            (causes, _) if !causes.is_empty() => format!("DIFFERENT: {causes}"),
            (_, 0) => format!("SAME: {values}, bit for bit"),
            _ => format!("SAME: {values}, of which {differing} differ within the tolerance"),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut items = Vec::from_iter(&self.items);
        items.sort_by_key(|(_, outcome)| !outcome.fails());
        for (name, outcome) in items.iter().take(MOST_ITEMS) {
            writeln!(formatter, "{name}{}{}", if name.is_empty() { "" } else { ": " }, one_line(&outcome.headline()))?;
            outcome.details().iter().try_for_each(|line| writeln!(formatter, "  {line}"))?;
        }
        if items.len() > MOST_ITEMS {
            writeln!(formatter, "and {} that differ", counted(items.len() - MOST_ITEMS, "more item"))?;
        }
        write!(formatter, "{}", self.verdict_line())
    }
}
