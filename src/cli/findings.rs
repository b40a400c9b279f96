//! Reporting what is wrong with a program.

use std::sync::Mutex;

use midplane::{Error, Finding, Result};
use serde_json::{Value, json};

use super::output;

/// The errors that the checked runs of this process have found. They decide its exit code.
static ERRORS: Mutex<usize> = Mutex::new(0);

/// Shows a run's findings on standard error. Those of a deadlock are in its error already.
pub fn show(findings: &[Finding], failure: Option<&Error>) {
    if matches!(failure, Some(Error::Deadlock { .. })) {
        return;
    }
    for finding in findings {
        output::note(format_args!("{}: {finding}", severity(finding)));
    }
    if let (None, Ok(mut errors)) = (failure, ERRORS.lock()) {
        *errors += findings.iter().filter(|finding| finding.is_error).count();
    }
}

/// Fails if a run that went to its end has shown errors.
pub fn verdict() -> Result<()> {
    match ERRORS.lock().map_or(0, |errors| *errors) {
        0 => Ok(()),
        errors => {
            Err(Error::program(format!("--check found {}", output::count(errors as u64, "error"))))
        }
    }
}

pub fn json(findings: &[Finding]) -> Value {
    let object = |finding: &Finding| {
        let ranges = finding.ranks.chunk_by(|a, b| a + 1 == *b);
        json!({
            "kind": finding.kind.name(),
            "severity": severity(finding),
            "ranks": ranges.map(|range| [range[0], range[range.len() - 1]]).collect::<Vec<_>>(),
            "call": finding.call,
            "line": finding.line,
            "at_us": finding.at.since_start().as_micros_f64(),
            "text": finding.text,
        })
    };
    findings.iter().map(object).collect()
}

fn severity(finding: &Finding) -> &'static str {
    if finding.is_error { "error" } else { "warning" }
}
