use super::*;

fn points(series: &Series) -> Vec<(usize, f64)> {
    series.points.iter().map(|point| (point.bytes, point.micros)).collect()
}

const OSU: &str = "\
srun: job 7 queued and waiting for resources
# OSU MPI Latency Test v5.9
# Size          Latency (us)
0                       1.50
1024                    2.25

# OSU MPI Bi-Directional Bandwidth Test v5.9
# Size      Bandwidth (MB/s)
1024                 9000.00
# OSU MPI Bandwidth Test v7.4
# Datatype: MPI_CHAR.
# Size      Bandwidth (MB/s)
1024                 4096.00
# OSU MPI Allreduce Latency Test v7.4
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
1                       4.00              3.00              5.00        1000
[node3:41] a launcher's warning
2                       4.50              3.00              5.00        1000
# OSU MPI Barrier Latency Test v7.4
# Avg Latency(us)
             3.75
real 0m7.045s
";

#[test]
fn osu_s_tables_are_found_in_a_job_s_log() {
    let found = parse(OSU).unwrap();
    let [latency, stream, sum, barrier] = &found.series[..] else { panic!("{found:?}") };
    assert_eq!(
        (latency.pattern, points(latency)),
        (Pattern::Pingpong, vec![(0, 1.5), (1024, 2.25)])
    );
    assert_eq!((stream.pattern, points(stream)), (Pattern::Bandwidth, vec![(1024, 0.25)]));
    assert_eq!((sum.summand, points(sum)), (Summand::U8, vec![(1, 4.0), (2, 4.5)]));
    assert_eq!((barrier.line, points(barrier)), (20, vec![(0, 3.75)]));
    assert_eq!(found.skipped, ["osu mpi bi-directional bandwidth"]);
}

const IMB: &str = "\
# List of Benchmarks to run:
# PingPong
#---------------------------------------------------
# Benchmarking PingPong
# #processes = 2
# ( 6 additional processes waiting in MPI_Barrier)
#---------------------------------------------------
       #bytes #repetitions      t[usec]   Mbytes/sec
            8         1000         1.25         6.40
# Benchmarking Sendrecv
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
            8         1000         1.00         3.00         2.00         5.33
# Benchmarking Allreduce
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            0         1000         0.04         0.05         0.04
            4         1000         5.00         7.00         6.00
      4194304 out-of-mem.; needed X= 1.251 GB; use flag \"-mem X\"
# Benchmarking Barrier
# #processes = 4
 #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
         1000         2.00         4.00         3.00
# All processes entering MPI_Finalize
";

#[test]
fn imb_s_tables_give_their_mean_times_and_their_processes() {
    let found = parse(IMB).unwrap();
    let seen: Vec<_> = found.series.iter().map(|it| (it.pattern, it.ranks, points(it))).collect();
    let expected = [
        (Pattern::Pingpong, Some(2), vec![(8, 1.25)]),
        (Pattern::Allreduce, Some(8), vec![(4, 6.0)]),
        (Pattern::Barrier, Some(4), vec![(0, 3.0)]),
    ];
    assert_eq!(seen, expected);
    assert_eq!(found.skipped, ["IMB sendrecv"]);
}

#[test]
fn other_programs_numbers_are_no_rows_and_labelled_lines_are() {
    let after = "2 total processes killed\n1798744000\n8 9.5\n# size count\n4096 7.5\n";
    let log = OSU.replacen("\n\n", &format!("\n{after}"), 1);
    let labelled: String = log.lines().map(|line| format!("0: {line}\n")).collect();
    let all_points =
        |text: &str| parse(text).unwrap().series.iter().map(points).collect::<Vec<_>>();
    assert_eq!([all_points(&log), all_points(&labelled)], [all_points(OSU), all_points(OSU)]);
}

#[test]
fn each_datatype_under_one_title_is_a_series() {
    let table = |name| format!("# Datatype: MPI_{name}.\n# Size Avg Latency(us)\n4 1.5\n");
    let found = parse(&format!("# OSU MPI Reduce Latency Test\n{}{}", table("CHAR"), table("INT")));
    let summands: Vec<_> = found.unwrap().series.iter().map(|it| it.summand).collect();
    assert_eq!(summands, [Summand::U8, Summand::I32]);
}

#[test]
fn a_table_reads_the_same_with_any_separator_and_letter_case() {
    let plain = "machine,operation,algorithm,nodes,ranks_per_node,groups,bytes,us,over_ranks\n\
                 lumi,reduce_scatter,ring,16,4,2,8,2.5,max\n\
                 lumi,reduce_scatter,ring,16,4,2,64,3.5,max\n\
                 lumi,bcast,default,16,1,,8,1.5,\n";
    let found = parse(plain).unwrap().series;
    let [ring, bcast] = &found[..] else { panic!("{found:?}") };
    assert_eq!(
        (ring.job.as_deref(), points(ring)),
        (Some("16,ppn=4,groups=2"), vec![(8, 2.5), (64, 3.5)])
    );
    assert_eq!((ring.pattern, ring.over_ranks), (Pattern::ReduceScatter, OverRanks::Slowest));
    assert_eq!((bcast.job.as_deref(), &bcast.algorithm), (Some("16"), &None));
    let european = plain.replace(',', ";").replace('.', ",");
    let shouted = plain.replace(',', "\t").to_uppercase().replace("LUMI", "lumi");
    let renamed = ["Ranks Per Node", "ppn"].map(|name| plain.replace("ranks_per_node", name));
    let [spaced, short] = renamed;
    for other in [european, shouted, spaced, short, format!("{plain},,,\n\n")] {
        assert_eq!(parse(&other).unwrap().series, found, "{other}");
    }
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    let table = |row: &str| format!("machine,operation,nodes,shape,bytes,us\n{row}\n");
    for (text, line, words) in [
        (table("lumi,bcast,4,,8,0"), 2, "us must be a time above zero"),
        (table("lumi,bcast,4,,8,1,5"), 2, "more cells"),
        (table("lumi,bcast,4,2x4,8,1"), 2, "whose product is nodes"),
        (table("lumi,bcast,4,,8,\"1,234\""), 2, "us must be"),
        (table("lumi,cast,4,,8,1"), 2, "operation must be"),
        (table("lumi,bcast,,,8,1"), 2, "nodes is empty"),
        ("operation,bytes\n".into(), 1, "no column machine"),
        (OSU.replace("2.25", "nan"), 5, "cannot be a result"),
        (OSU.replace("# Size          Latency (us)\n", ""), 2, "no line of column heads"),
    ] {
        let (found, problem) = parse(&text).unwrap_err();
        assert!(found == line && problem.contains(words), "{text}: line {found}: {problem}");
    }
}
