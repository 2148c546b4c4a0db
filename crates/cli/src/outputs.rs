//! Where results go. No output replaces an input, another output, or a file of another kind.

mod destination;
mod file;
mod kind;
mod reports;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub use destination::Destination;
use destination::{Identity, Target};
pub use file::replace_file;
pub use kind::Kind;
pub use reports::{ReportFlags, Reports};

/// An output that the user asks for.
pub struct Request<'a> {
    pub flag: &'static str,
    pub path: &'a Path,
    pub kind: Kind,
}

/// Finds where each request leads, and refuses any that would lose data. Nothing is written yet.
///
/// Call it before this process opens files of its own, which `/dev/fd/N` could then name. From then on,
/// a standard stream that is an output gets nothing else.
pub fn claim<'a>(requests: impl IntoIterator<Item = Request<'a>>, inputs: &[&Path]) -> Result<Vec<Destination>> {
    let inputs: Vec<_> =
        inputs.iter().map(|&input| (Identity::of(rankproof_unpack::split_path(as_input(input)).0), input)).collect();
    let resolve = |request: Request<'a>| {
        let target = Target::of(request.path).with_context(|| format!("cannot write {}", request.path.display()))?;
        anyhow::Ok((request, target))
    };
    let targets = requests.into_iter().map(resolve).collect::<Result<Vec<_>>>()?;
    for (place, (Request { flag, path, kind }, target)) in targets.iter().enumerate() {
        let (name, Some(identity)) = (path.display(), target.identity()) else { continue };
        if let Some((_, input)) = inputs.iter().find(|(input, _)| input.as_ref() == Some(&identity)) {
            bail!("{flag} {name} would replace the input {}; name another file", input.display());
        }
        if let Some((other, _)) =
            targets[..place].iter().find(|(_, other)| other.identity().as_ref() == Some(&identity))
        {
            bail!("{} and {flag} both lead to {name}; give each a file of its own", other.flag);
        }
        if let Target::File(file) = target {
            ensure!(
                kind.fits(file),
                "{flag} {name} would change a file that is not {kind}; name another, or remove it first"
            );
        }
    }
    let is_claimed = |descriptor| targets.iter().any(|(_, target)| *target == Target::Descriptor(descriptor));
    let (claims_output, claims_error) = (is_claimed(1), is_claimed(2));
    let destinations =
        targets.into_iter().map(|(request, target)| Destination::open(&request, target)).collect::<Result<_>>()?;
    match (claims_output, claims_error) {
        (true, true) => {
            let nowhere = std::fs::File::options().write(true).open("/dev/null")?;
            rustix::stdio::dup2_stdout(&nowhere).and_then(|()| rustix::stdio::dup2_stderr(&nowhere))
        }
        (true, false) => rustix::stdio::dup2_stdout(io::stderr().as_fd()),
        (false, true) => rustix::stdio::dup2_stderr(io::stdout().as_fd()),
        (false, false) => Ok(()),
    }?;
    Ok(destinations)
}

/// The path to open for an input, of which `-` is standard input.
pub fn as_input(path: &Path) -> &Path {
    if path == "-" { Path::new("/dev/stdin") } else { path }
}

/// Whether an input is a pipe, or a descriptor that only this process has.
pub fn is_stream(input: &Path) -> bool {
    let input = as_input(input);
    input.metadata().is_ok_and(|file| {
        file.file_type().is_fifo() || file.is_file() && destination::descriptor_behind(input).is_some()
    })
}
