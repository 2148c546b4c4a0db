//! Slurm's host lists, such as `gpu[01-64,70],login1` or `rack[1-2]n[0-3]`.

/// More names than this come from a typing mistake.
const MOST_HOSTS: usize = 1 << 20;

/// Why a text is no host list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// It has no name, an unmatched bracket, or a range that is not two rising numbers.
    #[error("expected a list of hosts as Slurm writes it, such as gpu[01-64],login1")]
    Syntax,
    /// It names too many hosts.
    #[error("it names more than {MOST_HOSTS} hosts")]
    TooLong,
}

/// The names in `list`, in its order. Commas or white space part them.
pub fn expand(list: &str) -> Result<Vec<String>, Invalid> {
    let (mut hosts, mut in_brackets) = (Vec::new(), false);
    let parts_names = |letter: char| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        !in_brackets && (letter == ',' || letter.is_whitespace())
    };
    for pattern in list.split(parts_names).filter(|pattern| !pattern.is_empty()) {
        hosts.extend(expand_pattern(pattern, MOST_HOSTS - hosts.len())?);
    }
    if hosts.is_empty() { Err(Invalid::Syntax) } else { Ok(hosts) }
}

fn expand_pattern(pattern: &str, most: usize) -> Result<Vec<String>, Invalid> {
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').filter(|_| !text.contains(']')).ok_or(Invalid::Syntax)?;
        let numbers = numbers(ranges, most / names.len())?;
        names =
            names.iter().flat_map(|name| numbers.iter().map(move |number| format!("{name}{text}{number}"))).collect();
        rest = after;
    }
    match rest.contains(']') {
        true => Err(Invalid::Syntax),
        false if names.len() > most => Err(Invalid::TooLong),
        false => Ok(names.into_iter().map(|name| name + rest).collect()),
    }
}

/// A range's numbers are as wide as its first is written.
fn numbers(ranges: &str, most: usize) -> Result<Vec<String>, Invalid> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len();
        let bounds = first.parse::<usize>().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last);
        let (first, last) = bounds.ok_or(Invalid::Syntax)?;
        if last - first >= most - numbers.len() {
            return Err(Invalid::TooLong);
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        assert_eq!(expand("gpu[08-10,7],login1\nn2").unwrap(), ["gpu08", "gpu09", "gpu10", "gpu7", "login1", "n2"]);
        assert_eq!(expand("r[1-2]n[9-10]-ib").unwrap(), ["r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"]);
    }

    #[test]
    fn mistakes_are_refused_at_once() {
        for list in ["", "a[1-2", "a1-2]", "a[2-1]", "a[]", "a[x]", "a]b[1]"] {
            assert_eq!(expand(list), Err(Invalid::Syntax), "{list}");
        }
        for list in ["a[1-99999999999]", "a[1-2000]b[1-2000]"] {
            assert_eq!(expand(list), Err(Invalid::TooLong), "{list}");
        }
    }
}
