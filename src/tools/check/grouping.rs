//! Making few findings of many notes, so that the report of a large run fits a screen.

use std::collections::BTreeMap;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::observe::{Finding, FindingKind, Lines, Note, Part, UserCall};
use crate::sim::{Instant, WorldRank};

/// The findings of one kind beyond this many become one.
const MOST_OF_A_KIND: usize = 10;

/// How a note names another rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Peer {
    Fixed(WorldRank),
    Offset(i64),
}

/// One of the notes that have the same kind, call and words.
struct Occurrence {
    rank: WorldRank,
    at: Instant,
    peers: Vec<WorldRank>,
}

/// `notes` come in the order of their ranks.
pub(super) fn group(notes: Vec<Note>, is_checked: bool, lines: &Lines) -> Vec<Finding> {
    let mut alike: BTreeMap<(FindingKind, UserCall, Vec<Part>), Vec<Occurrence>> = BTreeMap::new();
    for Note { kind, rank, call, at, text } in notes {
        alike.entry((kind, call, text.parts)).or_default().push(Occurrence {
            rank,
            at,
            peers: text.ranks,
        });
    }
    let mut findings = Vec::new();
    for ((kind, call, parts), notes) in &alike {
        for (peers, notes) in by_peers(notes) {
            let mut ranks: Vec<usize> = notes.iter().map(|note| note.rank.index()).collect();
            ranks.dedup();
            // An offset says nothing that one rank's number does not.
            let peers = match notes[..] {
                [only] => only.peers.iter().copied().map(Peer::Fixed).collect(),
                _ => peers,
            };
            findings.push(Finding {
                kind: *kind,
                is_error: is_checked && kind.is_fault() || kind.is_failure(),
                ranks,
                call: Some(call.name).filter(|name| !name.is_empty()),
                line: lines.of(call.site),
                at: notes.iter().map(|note| note.at).min().unwrap_or_default(),
                text: write_out(parts, &peers, lines),
            });
        }
    }
    findings.chunk_by(|a, b| a.kind == b.kind).flat_map(shorten).collect()
}

/// Splits notes with the same words by their peers. Each peer is named in the way, by number or
/// by offset, that more of the notes share.
fn by_peers(notes: &[Occurrence]) -> BTreeMap<Vec<Peer>, Vec<&Occurrence>> {
    let ways = |note: &Occurrence, place: usize| {
        let peer = note.peers[place];
        [Peer::Offset(i64::from(peer.get()) - i64::from(note.rank.get())), Peer::Fixed(peer)]
    };
    let mut votes: FxHashMap<(usize, Peer), usize> = FxHashMap::default();
    for note in notes {
        for place in 0..note.peers.len() {
            ways(note, place)
                .into_iter()
                .for_each(|way| *votes.entry((place, way)).or_default() += 1);
        }
    }
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for note in notes {
        let choose = |place| {
            let [offset, fixed] = ways(note, place);
            if votes[&(place, offset)] > votes[&(place, fixed)] { offset } else { fixed }
        };
        groups.entry((0..note.peers.len()).map(choose).collect()).or_default().push(note);
    }
    groups
}

fn write_out(parts: &[Part], peers: &[Peer], lines: &Lines) -> String {
    let (mut text, mut peers) = (String::new(), peers.iter());
    for part in parts {
        // Writing to a string cannot fail.
        let _ = match part {
            Part::Words(words) => text.write_str(words),
            Part::Rank => match peers.next() {
                Some(Peer::Fixed(rank)) => write!(text, "rank {rank}"),
                Some(Peer::Offset(0)) | None => text.write_str("the same rank"),
                Some(Peer::Offset(offset)) => write!(text, "rank{offset:+}"),
            },
            Part::Call(call) => match lines.of(call.site) {
                Some(line) => write!(text, "{} at {line}", call.name),
                None => text.write_str(call.name),
            },
        };
    }
    text
}

/// Orders the findings of one kind. Of too many, it keeps each call's widest first: a call that
/// few ranks are in is often the cause.
fn shorten(findings: &[Finding]) -> Vec<Finding> {
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| {
        (std::cmp::Reverse(finding.ranks.len()), finding.at, finding.ranks[0])
    });
    let mut seen: FxHashMap<_, usize> = FxHashMap::default();
    let mut ranked: Vec<(usize, Finding)> = Vec::new();
    for finding in findings {
        let nth = seen.entry((finding.call, finding.line.clone())).or_default();
        *nth += 1;
        ranked.push((*nth, finding));
    }
    ranked.sort_by_key(|(nth, _)| *nth);
    let mut findings: Vec<Finding> = ranked.into_iter().map(|(_, finding)| finding).collect();
    let kept = if findings.len() > MOST_OF_A_KIND { MOST_OF_A_KIND - 1 } else { findings.len() };
    let rest = findings.split_off(kept);
    findings.sort_by_key(|finding| (finding.ranks[0], finding.at));
    if let Some(first) = rest.iter().min_by_key(|finding| finding.at) {
        let mut ranks: Vec<usize> = rest.iter().flat_map(|it| &it.ranks).copied().collect();
        ranks.sort_unstable();
        ranks.dedup();
        let text = format!("{} more of this kind", rest.len());
        findings.push(Finding { ranks, call: None, line: None, text, ..first.clone() });
    }
    findings
}
