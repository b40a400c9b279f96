//! Saying what each rank of a deadlock waits for.

use super::exchange::Exchange;
use super::mail::{Mail, Pause};
use super::request::{Kind, Request};
use super::{ANY_SOURCE, ANY_TAG};
use crate::error::{Error, Waiting};

/// A rank that waits for more is described by its first few.
const SHOWN: usize = 3;

impl Exchange {
    /// With no event left: the error, if some rank has not returned.
    pub(super) fn deadlock(&mut self) -> Option<Error> {
        let describe = |(rank, mail): (usize, &mut Mail)| {
            let waits = !matches!(mail.pause, Pause::Exit(_));
            waits.then(|| Waiting { rank, since: mail.clock, what: awaited(mail) })
        };
        let mails = self.stations.iter_mut().map(|station| station.mail());
        let waiting: Vec<Waiting> = mails.enumerate().filter_map(describe).collect();
        (!waiting.is_empty()).then(|| Error::Deadlock { at: self.latest_clock(), waiting })
    }
}

fn awaited(mail: &Mail) -> String {
    let mut requests: Vec<&Request> =
        mail.requests.records().filter(|request| request.awaited).collect();
    requests.sort_by_key(|request| request.started);
    let mut parts: Vec<String> =
        requests.iter().take(SHOWN).map(|request| describe(request)).collect();
    if requests.len() > SHOWN {
        parts.push(format!("{} more", requests.len() - SHOWN));
    }
    let joint = if matches!(mail.pause, Pause::All(_)) { ", and for " } else { ", or for " };
    format!("{}, waiting for {}", mail.call, parts.join(joint))
}

fn describe(request: &Request) -> String {
    let envelope = request.header.envelope;
    let peer = match request.peer {
        ANY_SOURCE => "any rank".to_owned(),
        rank => format!("rank {rank}"),
    };
    let label = match envelope.tag {
        ANY_TAG => "with any tag".to_owned(),
        tag if tag < 0 => "of a collective".to_owned(),
        tag => format!("with tag {tag}"),
    };
    match request.kind {
        Kind::Send => format!("{peer} to receive {} bytes {label}", request.header.length),
        Kind::Receive | Kind::Probe => format!("a message {label} from {peer}"),
        Kind::Remote(reason) => reason.describe(&peer),
        Kind::Offload | Kind::Internal => "the other ranks to join a collective".to_owned(),
    }
}
