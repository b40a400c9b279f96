//! Petri nets as a library: their meaning, their checks and their limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use midplane::hybrid::{Matrix, Method, Net, Node, Policy, Routine, Routines, Tiled, Tiling};
use midplane::{Error, Machine, Result};

use crate::support::Dice;

const SUMS: &str = include_str!("../fixtures/net-format-1.xml");

fn node(machine: &str) -> Node {
    machine.parse::<Machine>().unwrap().node().unwrap()
}

fn add() -> Routine {
    Routine::new("add", 1, 1).double(|call| {
        let from = call.read(0).as_slice();
        call.write(0).as_mut_slice().iter_mut().zip(from).for_each(|(to, from)| *to += from);
        Ok(())
    })
}

fn parse(xml: &str) -> Result<Net> {
    Net::parse(xml, "test.xml", &Routines::standard().with(add()))
}

fn ones() -> [Tiled<f64>; 1] {
    let matrix = Matrix::from_fn(12, 7, |_, _| 1.0).unwrap();
    [Tiled::new(&matrix, Tiling::even([12, 7], [4, 3]).unwrap()).unwrap()]
}

/// Checks that Cholesky's net, with `old` made `new`, is refused with `words` and the line of `at`.
#[track_caller]
fn refused(old: &str, new: &str, at: &str, words: &str) {
    let xml = Method::Cholesky.xml().replacen(old, new, 1);
    let line = xml[..xml.find(at).unwrap()].matches('\n').count() + 1;
    let error = parse(&xml).and_then(|net| net.check(4)).unwrap_err().to_string();
    assert!(error.starts_with(&format!("test.xml, line {line}: ")), "line {line}: {error}");
    assert!(error.contains(words), "{error}");
}

#[test]
fn a_net_of_format_1_runs_a_routine_of_the_users_on_any_node() {
    for machine in ["hybrid", "hybrid:cores=1,gpus=1", "hybrid:cores=3,gpus=0", "hybrid:host"] {
        let mut matrices = ones();
        let report = node(machine).run(&parse(SUMS).unwrap(), &mut matrices).unwrap();
        assert_eq!(report.counters().get("tasks"), 1 + 3 * 3);
        let sums = Matrix::from_fn(12, 7, |row, _| (row / 3 + 1) as f64).unwrap();
        assert_eq!(matrices[0].to_matrix().unwrap(), sums, "{machine}");
    }
}

#[test]
fn a_net_reads_the_same_however_an_editor_saved_it() {
    let (folder, xml) = (tempfile::tempdir().unwrap(), Method::Lu.xml());
    let utf16 = format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", xml.replace('\n', "\r\n")),
        xml.replace('\n', "\r").replace('"', "'"),
        xml.replace("colour=", "Color = ").replace("<take", "<TAKE").replace(", ", ",\u{a0}"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let path = folder.path().join("lu.xml");
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(
            Net::read(&path, &Routines::standard()).unwrap().check(5),
            Method::Lu.net().check(5)
        );
    }
}

#[test]
fn the_nets_fire_as_often_as_their_algorithms_loops_would() {
    for q in 1..=9 {
        let firings = |method: Method| -> Vec<usize> {
            method.net().check(q).unwrap().firings.into_iter().map(|(_, count)| count).collect()
        };
        let (pairs, squares) = (q * (q - 1) / 2, (0..q).map(|k| k * k).sum());
        assert_eq!(firings(Method::Gemm), [q * q, q * q * (q - 1)]);
        assert_eq!(firings(Method::Cholesky), [q, pairs, pairs, (squares - pairs) / 2]);
        assert_eq!(firings(Method::Lu), [q, pairs, pairs, squares, q - 1]);
        assert_eq!(firings(Method::Qr), [q, pairs, squares, pairs, squares]);
        assert_eq!(Method::Cholesky.net().check(q).unwrap().depth, 3 * q - 2);
    }
}

#[test]
fn finding_a_firing_takes_no_more_steps_when_there_are_more_tokens() {
    for (method, blocks) in [(Method::Cholesky, 100), (Method::Lu, 40), (Method::Qr, 40)] {
        let [few, many] = [blocks / 4, blocks].map(|blocks| {
            let census = method.net().check(blocks).unwrap();
            census.steps as f64 / census.tasks as f64
        });
        assert!(many < 1.2 * few, "{method}: {few} and {many} steps a task");
    }
}

#[test]
fn mistakes_that_need_no_blocks_are_named_with_their_line() {
    refused("place=\"L\" colour=\"k, k\"", "place=\"M\" colour=\"k, k\"", "\"M\"", "no place `M`");
    refused("routine=\"syrk\"", "routine=\"herk\"", "herk", "no routine `herk`");
    refused("i, i, k+1", "i, x, k+1", "i, x", "variable `x` is unbound");
    refused("guard=\"i > k\"", "guard=\"i > z\"", "i > z", "variable `z` is unbound");
    refused("\"k, k, k\"", "\"2*k, 2*k, 2*k\"", "2*k", "variable `k` is unbound");
    refused("\"k, k, k\"", "\"k,k\"", "\"k,k\"", "2 indices");
    refused("writes=\"A[k,k]\"", "writes=\"B[k,k]\"", "B[k", "no matrix `B`");
    refused("writes=\"A[k,k]\"", "writes=\"A[k..q,k]\"", "A[k..", "not a range");
    refused("reads=\"A[k,k]\"", "", "name=\"trsm\"", "reads 1 and writes 1");
    refused("on=\"cpu\"", "on=\"tpu\"", "tpu", "on=\"cpu\"");
    refused("on=\"cpu\"", "gaurd=\"k > 0\"", "gaurd", "no attribute `gaurd`");
    refused("i > j and j > k", "i > j > k", "name=\"gemm\"", "do not chain");
    refused("\"k, k, k\"", "\"k k k\"", "k k k", "an operator or a comma");
    refused("<take", "<read", "name=\"potrf\"", "fire for ever");
    refused("</transition>", "", "<take place=\"pending\" colour=\"i, k, k\"", "nest more than 3");
    refused("</net>", "", "<net", "not closed");
    refused("format=\"1\"", "format=\"2\"", "<net", "reads format 1");
}

#[test]
fn clashes_and_dead_ends_are_found_before_anything_runs() {
    let read = "<read place=\"L\" colour=\"k, k\"/>";
    refused(read, "", "name=\"trsm\"", "trsm(A[0,0] A[1,0]) and potrf(A[0,0]) could use A[0,0]");
    refused("writes=\"A[i,i]\"", "writes=\"A[q-1,q-1]\"", "name=\"syrk\"", "as two writers");
    refused("writes=\"A[i,k]\"", "writes=\"A[k,k]\"", "name=\"trsm\"", "names A[0,0] twice");
    refused("writes=\"A[k,k]\"", "writes=\"A[k,k+q]\"", "k+q", "no block A[0,4]");
    refused("i, i, k+1", "i, i, k/0", "k/0", "divides by zero");
    refused("i > j and j > k", "i > j and j > k and k == 0", "<place name=\"pending\"", "(3,2,1)");

    let mut matrices = ones();
    let net = parse(&SUMS.replace("0 &lt; i", "3 > i")).unwrap();
    let error = node("hybrid").run(&net, &mut matrices).unwrap_err().to_string();
    assert!(error.contains("3 in waiting: (3,0) (3,1) (3,2)"), "{error}");
    assert_eq!(matrices[0].to_matrix(), ones()[0].to_matrix());
}

#[test]
fn entities_are_not_expanded_and_limits_are_kept() {
    refused("<net", "<!DOCTYPE net [<!ENTITY q \"4\">]><net", "DOCTYPE", "not expanded");
    refused("k, k, k", "k, k, &q;", "&q;", "not expanded");
    refused("k, k, k", &format!("{}k{}", "(".repeat(99), ")".repeat(99)), "((", "nested more than");
    refused("k, k, k", &"k+".repeat(9999), "k+k+", "longer than");
    let error = |xml: &str| parse(xml).unwrap_err().to_string();
    assert!(error(&"<net>".repeat(100_000)).contains("nest more than"));
    assert!(error(&" ".repeat(2 << 20)).contains("1 MiB"));
    assert!(Method::Lu.net().check(3000).unwrap_err().to_string().contains("the limit is"));
    let endless = r#"<net format="1"><place name="p"/><tokens place="p"/>
        <transition name="t"><take place="p"/><give place="p"/></transition></net>"#;
    let error = parse(endless).unwrap().check(1).unwrap_err().to_string();
    assert!(error.contains("line 2") && error.contains("fires for ever"), "{error}");
}

#[test]
fn a_damaged_net_is_read_or_refused_but_never_panics() {
    let (mut dice, mut refusals) = (Dice(1), 0);
    for round in 0..3000 {
        let mut xml = [Method::Lu.xml(), Method::Qr.xml(), SUMS][round % 3].to_owned();
        let at = dice.below(xml.len() - 2);
        let patches = ["", "k", "q", "-", "1", ",", "..", "<", "\"", "]", "(", " ", "/", "\u{e9}"];
        xml.replace_range(at..at + dice.below(3), patches[dice.below(patches.len())]);
        let outcome =
            parse(&xml).and_then(|net| net.check(3).map(|_| (net.to_svg(), net.to_dot())));
        refusals += usize::from(outcome.is_err_and(|error| error.to_string().contains(", line ")));
    }
    assert!(refusals > 1000, "{refusals}");
}

#[test]
fn equal_tokens_count_and_one_token_keeps_writers_apart() {
    let xml = r#"<net format="1"><matrix name="A" rows="p" columns="q"/>
        <place name="lock" final="true"/><place name="half"/>
        <tokens place="lock"/><tokens place="half" colour="i" for="copy in 0..4, i in 1..p"/>
        <transition name="t" routine="add" reads="A[i,0]" writes="A[0,0]">
          <take place="half" colour="i"/><take place="half" colour="i"/><take place="lock"/>
          <give place="lock"/>
        </transition></net>"#;
    let mut matrices = ones();
    node("hybrid:host").run(&parse(xml).unwrap(), &mut matrices).unwrap();
    assert_eq!(matrices[0].block(0, 0)[(0, 0)], 1.0 + 2.0 * 3.0);
}

#[test]
fn a_routine_that_fails_or_does_not_fit_is_named() {
    let run = |machine: &str, routine: Routine, xml: &str| {
        let net = Net::parse(xml, "test.xml", &Routines::standard().with(routine)).unwrap();
        node(machine).policy(Policy::Random).run(&net, &mut ones()).unwrap_err().to_string()
    };
    for machine in ["hybrid", "hybrid:host"] {
        let failing = add().double(|_| Err(Error::program("no luck")));
        assert_eq!(
            run(machine, failing, SUMS),
            "test.xml, line 17: add(A[0,0] A[1,0]) failed: no luck"
        );
        assert!(run(machine, add().double(|_| panic!("oh")), SUMS).ends_with("panicked: oh"));
    }
    assert!(run("hybrid", Routine::new("add", 1, 1), SUMS).contains("no code for f64"));
    assert!(run("hybrid", add().flops(|_| f64::NAN), SUMS).contains("no finite cost"));
    let trsm = SUMS.replace("routine=\"add\"", "routine=\"trsm\"");
    assert!(run("hybrid", add(), &trsm).contains("3 x 2, 3 x 2, which trsm cannot take"));
    let on_gpu = SUMS.replace("cpu gpu", "gpu");
    assert!(run("hybrid:gpus=0", add(), &on_gpu).contains("the node has none"));
    assert!(run("hybrid,gpu.memory=100", add(), &on_gpu).contains("needs 144 bytes"));
}

#[test]
fn timing_alone_calls_no_routine() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let routine = add().double(move |_| {
        counted.fetch_add(1, Relaxed);
        Ok(())
    });
    let net = Net::parse(SUMS, "test.xml", &Routines::standard().with(routine)).unwrap();
    let timed = node("hybrid").time::<f64>(&net, &[ones()[0].tiling().clone()]).unwrap();
    assert_eq!(calls.load(Relaxed), 0);
    assert_eq!(node("hybrid").run(&net, &mut ones()).unwrap().digest(), timed.digest());
    assert_eq!(calls.load(Relaxed), 9);
}

#[test]
fn names_stay_text_in_pictures() {
    let net = parse(&SUMS.replace("name=\"add\"", "name=\"&lt;b&gt;&quot;\"")).unwrap();
    let report = node("hybrid").run(&net, &mut ones()).unwrap();
    for svg in [net.to_svg(), report.gantt_svg()] {
        assert!(svg.contains("&lt;b&gt;&quot;") && !svg.contains("<b>"));
    }
    assert!(net.to_dot().contains("<b>\\\"\\n"));
}
