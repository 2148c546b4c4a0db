//! The hosts to drain, for a script: a line for each, with its name, a tab and the reason.

use std::io::{self, Write};

use crate::text::one_line;
use crate::{HostStatus, Report};

/// Writes the failed hosts of `report`. Without any, it writes nothing.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    report.hosts_that_are(HostStatus::Failed).into_iter().try_for_each(|host| {
        writeln!(to, "{}\t{}", one_line(host), one_line(report.reasons.get(host).map_or("", String::as_str)))
    })
}
