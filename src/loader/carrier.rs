//! Which carrier a program gets, and how its computation is timed there.

use super::needs::{Kind, Need};
use super::preload::tools;
use super::program::Program;
use crate::error::{Error, Result};
use crate::observe::Compute;
use crate::runtime::{Carrier, Options, most_threads};

/// Above this, `auto` tries images with their guards before it takes processes.
const MOST_PROCESSES: usize = 4096;

pub(super) struct Choice {
    pub carrier: Carrier,
    /// Why, if the user should know it, as a clause that follows "since".
    pub reason: Option<String>,
    /// Whether the ranks are images, on whichever carrier. Otherwise the system loads them.
    pub has_images: bool,
    pub compute: Compute,
}

/// All that the run needs, each with its whole clause.
fn needs(program: &Program) -> Vec<Need> {
    let (mut all, several) = (Vec::new(), program.parts.len() > 1);
    let mut add = |kind, why: &str| all.push(Need { kind, why: why.into() });
    if program.debugged.is_some() {
        add(Kind::SystemLoader, "a rank runs under a debugger");
    }
    if several {
        add(Kind::Process, "the run has several programs");
    }
    for part in &program.parts {
        let Some(wrapped) = &part.executable.wrapped else {
            add(Kind::SystemLoader, "the program was not built with midplane's wrappers");
            continue;
        };
        wrapped.needs.iter().for_each(|need| add(need.kind, &format!("the program {}", need.why)));
        if part.folder.is_some() {
            add(Kind::Process, "the ranks have a working folder of their own");
        }
        if !part.variables.is_empty() {
            // Libraries read some variables as they are loaded.
            add(Kind::SystemLoader, "the ranks have an environment of their own");
        }
        if !tools(&part.variable("LD_PRELOAD").unwrap_or_default()).is_empty() {
            add(Kind::SystemLoader, "LD_PRELOAD has a tool that replaces MPI's functions");
        }
    }
    all
}

pub(super) fn choose(program: &Program, options: &Options, ranks: usize) -> Result<Choice> {
    let needs = needs(program);
    let worst = |is_meant: &dyn Fn(Kind) -> bool| {
        needs.iter().rev().filter(|it| is_meant(it.kind)).max_by_key(|it| it.kind)
    };
    let most = worst(&|_| true);
    // What not even a guard would make safe.
    let unguarded = worst(&|kind| kind >= Kind::Process && kind != Kind::PrefersSystem);
    let openmp = worst(&|kind| kind == Kind::OpenMp);
    let is_folded = options.folds_from.is_some();
    let (carrier, mut reason) = match (options.carrier, most) {
        (Carrier::Auto, None) => (Carrier::Fibers, None),
        (Carrier::Auto, Some(need)) if unguarded.is_some() => {
            (Carrier::Processes, Some(need.why.clone()))
        }
        (Carrier::Auto, Some(need))
            if need.kind > Kind::Thread && ranks <= MOST_PROCESSES && !is_folded =>
        {
            (Carrier::Processes, Some(need.why.clone()))
        }
        (Carrier::Auto, Some(need))
            if openmp.is_some() || most_threads().is_none_or(|most| ranks <= most) =>
        {
            (Carrier::Threads, Some(need.why.clone()))
        }
        (Carrier::Auto, Some(Need { why, .. })) => {
            let reason = format!(
                "the host has no room for {ranks} threads; {why}, and ranks share the state of a \
                 thread, so check its results on fewer ranks"
            );
            (Carrier::Fibers, Some(reason))
        }
        (chosen, _) => (chosen, None),
    };
    let obstacle = match carrier {
        Carrier::Processes => None,
        Carrier::Fibers => unguarded.or(openmp),
        _ => unguarded,
    };
    if let Some(Need { why, .. }) = obstacle {
        return Err(Error::Config(format!(
            "ranks cannot be {carrier}, since {why}; use --carrier processes"
        )));
    } else if carrier == Carrier::Processes && is_folded {
        let since = unguarded.map(|need| format!(", which this run needs since {}", need.why));
        let since = since.unwrap_or_default();
        return Err(Error::Config(format!(
            "--fold-memory does not work on processes{since}; leave it out"
        )));
    }

    let asked = program.compute.or(options.compute);
    let mut wrapped = program.parts.iter().filter_map(|part| part.executable.wrapped.as_ref());
    let wants_counting = asked == Some(Compute::Counted);
    let system_loads = match most.filter(|_| carrier == Carrier::Processes) {
        Some(need) if need.kind == Kind::PrefersSystem => {
            !wants_counting && wrapped.all(|it| it.obstacle.is_none())
        }
        need => need.is_some_and(|need| need.kind >= Kind::SystemLoader),
    };
    let compute = match asked {
        None | Some(Compute::Counted) if system_loads => {
            reason = most.map(|need| need.why.clone());
            Compute::Measured(1.0)
        }
        None | Some(Compute::Counted) if program.is_counted() => Compute::Counted,
        Some(measured @ Compute::Measured(_)) => measured,
        _ => Compute::Free,
    };
    Ok(Choice { carrier, reason, has_images: !system_loads, compute })
}
