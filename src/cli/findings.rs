//! Reporting what is wrong with a program.

use std::sync::Mutex;

use midplane::{Error, Result};
use serde::{Deserialize, Serialize};

use super::output;

/// The errors that the checked runs of this process have found. They decide its exit code.
static ERRORS: Mutex<usize> = Mutex::new(0);

/// Shows a run's findings on standard error. Those of a deadlock are in its error already.
pub fn show(findings: &[midplane::Finding], failure: Option<&Error>) {
    if matches!(failure, Some(Error::Deadlock { .. })) {
        return;
    }
    for finding in findings.iter().filter(|it| it.is_shown()) {
        output::note(format_args!("{}: {finding}", severity(finding)));
    }
    if let (None, Ok(mut errors)) = (failure, ERRORS.lock()) {
        *errors += findings.iter().filter(|finding| finding.is_error).count();
    }
}

/// Fails if a run that went to its end has shown errors.
pub fn fail_on_errors() -> Result<()> {
    match ERRORS.lock().map_or(0, |errors| *errors) {
        0 => Ok(()),
        errors => {
            Err(Error::program(format!("--check found {}", output::count(errors as u64, "error"))))
        }
    }
}

/// A finding in JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    kind: String,
    severity: String,
    /// The first and the last of each range of consecutive ranks.
    ranks: Vec<[usize; 2]>,
    call: Option<String>,
    line: Option<String>,
    at_us: f64,
    text: String,
}

impl Finding {
    pub fn all(findings: &[midplane::Finding]) -> Vec<Self> {
        findings.iter().map(Self::new).collect()
    }

    fn new(finding: &midplane::Finding) -> Self {
        let ranges = finding.ranks.chunk_by(|a, b| a + 1 == *b);
        Self {
            kind: finding.kind.name().into(),
            severity: severity(finding).into(),
            ranks: ranges.map(|range| [range[0], range[range.len() - 1]]).collect(),
            call: finding.call.map(String::from),
            line: finding.line.clone(),
            at_us: finding.at.since_start().as_micros_f64(),
            text: finding.text.clone(),
        }
    }
}

fn severity(finding: &midplane::Finding) -> &'static str {
    if finding.is_error { "error" } else { "warning" }
}
