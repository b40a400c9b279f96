//! `midplane stencil`, against a plain serial solver that shares no code with it.

use std::f64::consts::PI;

use serde_json::Value;

use crate::cli::{command, fails, json, printed};

const MODES: [(f64, [f64; 3]); 3] =
    [(1.0, [1.0, 1.0, 1.0]), (0.5, [2.0, 3.0, 1.0]), (0.25, [5.0, 2.0, 4.0])];

/// A whole grid in global order, with no margins.
#[derive(Clone)]
struct Field {
    size: [usize; 3],
    cells: Vec<f64>,
}

impl Field {
    fn new(size: [usize; 3], value: impl Fn([usize; 3]) -> f64) -> Self {
        let [x, y, z] = size;
        Self { size, cells: (0..x * y * z).map(|i| value([i % x, i / x % y, i / x / y])).collect() }
    }

    /// The cell `by` away from `at`: round the back if `wraps`, or else zero outside the grid.
    fn near(&self, at: [usize; 3], by: [isize; 3], wraps: bool) -> f64 {
        let mut index = 0;
        for axis in [2, 1, 0] {
            let (place, length) = (at[axis] as isize + by[axis], self.size[axis] as isize);
            if !wraps && !(0..length).contains(&place) {
                return 0.0;
            }
            index = index * length + place.rem_euclid(length);
        }
        self.cells[index as usize]
    }

    /// The sum of the cells at `distance` on both sides along each of the first `axes`.
    fn ring(&self, at: [usize; 3], distance: isize, axes: usize, wraps: bool) -> f64 {
        let along = |axis: usize, by| {
            self.near(at, [0, 1, 2].map(|a| if a == axis { by } else { 0 }), wraps)
        };
        (0..axes).map(|axis| along(axis, -distance) + along(axis, distance)).sum()
    }
}

fn hash(index: usize, bits: u64) -> u64 {
    let keyed = bits ^ (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (keyed ^ (keyed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ (mixed >> 32)
}

fn heat_rate(axes: usize) -> f64 {
    if axes == 2 { 0.2 } else { 0.125 }
}

/// The solution of u_t = laplacian(u) with unit spacing, after time `t`.
fn analytic_heat(size: [usize; 3], axes: usize, t: f64) -> Field {
    Field::new(size, |at| {
        let mode = |&(amplitude, waves): &(f64, [f64; 3])| {
            let k = [0, 1, 2].map(|axis| waves[axis] * PI / (size[axis] + 1) as f64);
            let sine = |axis: usize| libm::sin(k[axis] * (at[axis] + 1) as f64);
            let decay = (-t * k[..axes].iter().map(|k| k * k).sum::<f64>()).exp();
            amplitude * decay * sine(1) * if axes == 3 { sine(2) } else { 1.0 } * sine(0)
        };
        MODES.iter().map(mode).sum()
    })
}

fn heat(size: [usize; 3], axes: usize, steps: usize) -> Field {
    let rate = heat_rate(axes);
    (0..steps).fold(analytic_heat(size, axes, 0.0), |u, _| {
        let keep = 1.0 - 2.0 * axes as f64 * rate;
        Field::new(size, |at| keep * u.near(at, [0; 3], false) + rate * u.ring(at, 1, axes, false))
    })
}

fn wave(size: [usize; 3], steps: usize) -> Field {
    let mut now = Field::new(size, |at| {
        let bell = |axis: usize, centre: f64| {
            let angle = 2.0 * PI * (at[axis] as f64 / size[axis] as f64 - centre);
            libm::exp(30.0 * (libm::cos(angle) - 1.0))
        };
        bell(1, 0.43) * bell(2, 0.49) * bell(0, 0.37)
    });
    let mut before = now.clone();
    for _ in 0..steps {
        let next = Field::new(size, |at| {
            let u = now.near(at, [0; 3], true);
            let mut laplacian = 3.0 * (-205.0 / 72.0) * u;
            for (distance, weight) in (1..).zip([1.6, -0.2, 8.0 / 315.0, -1.0 / 560.0]) {
                laplacian += weight * now.ring(at, distance, 3, true);
            }
            2.0 * u - before.near(at, [0; 3], true) + 0.16 * laplacian
        });
        before = std::mem::replace(&mut now, next);
    }
    now
}

fn life(size: [usize; 3], steps: usize) -> Field {
    let soup = Field::new(size, |[x, y, _]| f64::from(hash(x + size[0] * y, 0) % 8 < 3));
    (0..steps).fold(soup, |board, _| {
        Field::new(size, |at| {
            let alive = board.near(at, [0; 3], true);
            let square: f64 = (0..9).map(|i| board.near(at, [i % 3 - 1, i / 3 - 1, 0], true)).sum();
            f64::from(matches!((alive as u8, (square - alive) as u8), (1, 2 | 3) | (0, 3)))
        })
    })
}

fn serial(kind: &str, size: [usize; 3], steps: usize) -> Field {
    match kind {
        "heat2d" => heat(size, 2, steps),
        "heat3d" => heat(size, 3, steps),
        "wave3d" => wave(size, steps),
        _ => life(size, steps),
    }
}

fn checksum(kind: &str, field: &Field) -> String {
    let bits = |cell: f64| if kind == "life" { cell as u64 } else { cell.to_bits() };
    let terms = field.cells.iter().enumerate().map(|(index, &cell)| hash(index, bits(cell)));
    format!("{:016x}", terms.fold(0, u64::wrapping_add))
}

fn line(kind: &str, [x, y, z]: [usize; 3], steps: usize, machine: &str) -> String {
    format!("stencil --kind {kind} --grid {x}x{y}x{z} --steps {steps} --machine bgl:{machine}")
}

fn equals_the_serial_solver(kind: &str, grids: &[[usize; 3]]) {
    let machines =
        ["1x1x1", "2x1x1", "1x7x1", "2x2x2", "3x1x2,mesh", "5x3x2", "4x4x4 --map random"];
    for &grid in grids {
        let expected = checksum(kind, &serial(kind, grid, 5));
        for machine in machines {
            let line = line(kind, grid, 5, machine);
            assert_eq!(json(&line)["checksum"], expected, "{line}");
        }
        for machine in
            ["rhinet1:7", "rhinet2:1 --shared", "rhinet2:12 --shared", "bgl:3x2x1 --shared"]
        {
            let line = line(kind, grid, 5, "").replace("bgl:", machine);
            let run = json(&line);
            assert_eq!(run["checksum"], expected, "{line}");
            let is_cut = run["blocks"].as_array().unwrap().iter().any(|blocks| blocks != 1);
            let fetches = run["counters"]["page_fetches"].as_u64().unwrap_or(0);
            assert!(!is_cut || (fetches > 0) == machine.contains("shared"), "{line}");
        }
    }
}

/// Even cuts, uneven ones, blocks thinner than the halo, and more ranks than cells.
const BOXES: [[usize; 3]; 6] =
    [[24, 24, 24], [37, 19, 11], [9, 5, 6], [3, 2, 1], [1, 1, 1], [2, 1, 70]];
const PLATES: [[usize; 3]; 5] = [[64, 64, 1], [101, 37, 1], [7, 9, 1], [1, 40, 1], [2, 2, 1]];

#[test]
fn heat3d_equals_the_serial_solver_on_every_shape() {
    equals_the_serial_solver("heat3d", &BOXES);
}

#[test]
fn wave3d_equals_the_serial_solver_on_every_shape() {
    equals_the_serial_solver("wave3d", &BOXES);
}

#[test]
fn heat2d_equals_the_serial_solver_on_every_shape() {
    equals_the_serial_solver("heat2d", &PLATES);
}

#[test]
fn life_equals_the_serial_solver_on_every_shape() {
    equals_the_serial_solver("life", &PLATES);
}

#[test]
fn a_midplane_and_a_machine_of_fibers_equal_the_serial_solver() {
    let expected = checksum("heat3d", &heat([40, 33, 32], 3, 2));
    for (machine, carrier) in [("8x8x8", "threads"), ("16x16x8", "fibers")] {
        let run = json(&line("heat3d", [40, 33, 32], 2, machine));
        assert_eq!(run["checksum"], expected);
        assert_eq!(run["host"]["carrier"], carrier);
    }
}

#[test]
fn heat_converges_to_the_analytic_solution_at_second_order() {
    for (kind, axes, coarse) in [("heat2d", 2, 32), ("heat3d", 3, 24)] {
        // Halving the spacing takes four times the steps to reach the same time.
        let [rough, fine] = [(coarse, 6), (2 * coarse, 24)].map(|(intervals, steps)| {
            let grid = [0, 1, 2].map(|axis| if axis < axes { intervals - 1 } else { 1 });
            let (run, field) = (json(&line(kind, grid, steps, "2x2x2")), heat(grid, axes, steps));
            assert_eq!(run["checksum"], checksum(kind, &field));
            let exact = analytic_heat(grid, axes, heat_rate(axes) * steps as f64);
            let errors = field.cells.iter().zip(exact.cells).map(|(u, exact)| (u - exact).abs());
            let error = errors.fold(0.0, f64::max);
            assert!((run["max_error"].as_f64().unwrap() - error).abs() < 1e-12);
            error
        });
        let order = (rough / fine).log2();
        assert!(fine < 1e-3 && (order - 2.0).abs() < 0.1, "{kind}: {rough}, {fine}, {order}");
    }
}

/// A small run, less the one part that may differ between equal runs.
fn repeatable(flags: &str) -> Value {
    let mut run = json(&format!("{} {flags}", line("wave3d", [40, 30, 25], 4, "4x3x2")));
    run["host"].take();
    run
}

#[test]
fn runs_are_equal_whatever_the_jobs_and_the_carrier() {
    let first = repeatable("");
    for jobs in [1, 2] {
        for carrier in ["threads", "fibers"] {
            assert_eq!(repeatable(&format!("--jobs {jobs} --carrier {carrier}")), first);
        }
    }
}

#[test]
fn another_seed_and_link_errors_keep_the_checksum() {
    let [clean, seeded, noisy, noisy_seeded] =
        ["", "--seed 7", "--fault ber=1e-5", "--fault ber=1e-5 --seed 7"].map(repeatable);
    for run in [&seeded, &noisy, &noisy_seeded] {
        assert_eq!(run["checksum"], clean["checksum"]);
    }
    assert!(noisy["counters"]["retransmissions"].as_u64().unwrap() > 0);
    assert_ne!(noisy["digest"], noisy_seeded["digest"]);
}

#[test]
fn a_large_block_hides_its_halo_exchange_and_a_small_one_cannot() {
    let communicating = |side: usize| {
        let run = json(&line("heat3d", [2 * side, side, side], 4, "2x1x1"));
        let on_the_wire = 4.0 * (8 * side * side) as f64 / 175.0;
        run["communicating_us"].as_f64().unwrap() / on_the_wire
    };
    assert!(communicating(64) < 0.25, "{}", communicating(64));
    assert!(communicating(4) > 1.0);
}

#[test]
fn making_the_communicator_is_not_counted_as_communicating() {
    let run = json(&line("heat3d", [16; 3], 0, "4x4x4"));
    assert_eq!(run["communicating_us"], 0.0);
    assert!(run["setup_us"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_image_shows_the_field_and_leaves_the_run_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    for (kind, grid) in [("life", [300, 41, 1]), ("heat3d", [260, 9, 7])] {
        let line = line(kind, grid, 3, "3x2x2");
        let text =
            printed(command(&line).args(["--json", "--image", "u.png"]).current_dir(&folder));
        let (with, without) = (serde_json::from_str::<Value>(&text).unwrap(), json(&line));
        assert_eq!(with["simulated_us"], without["simulated_us"]);
        assert_eq!(with["digest"], without["digest"]);

        let file = std::fs::read(folder.path().join("u.png")).unwrap();
        let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
        let mut shades = vec![0; grid[0] * grid[1]];
        assert_eq!(reader.next_frame(&mut shades).unwrap().width as usize, grid[0]);
        let field = serial(kind, grid, 3);
        let plane = &field.cells[grid[2] / 2 * shades.len()..][..shades.len()];
        let [least, most] =
            [f64::min, f64::max].map(|pick| plane.iter().copied().reduce(pick).unwrap());
        for (cell, shade) in plane.iter().zip(shades) {
            assert!(((cell - least) / (most - least) * 255.0 - f64::from(shade)).abs() < 0.51);
        }
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_failed_run_leaves_the_old_image() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("u.png"), "old").unwrap();
    let line = line("heat3d", [16; 3], 9, "2x1x1") + " --image u.png --time-limit 1us";
    assert_eq!(command(&line).current_dir(&folder).output().unwrap().status.code(), Some(1));
    assert_eq!(std::fs::read(folder.path().join("u.png")).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn bad_grids_and_images_are_refused_before_the_run() {
    for (flags, words) in [
        ("--grid 0x4x4", "1 or more"),
        ("--grid 4x4x4x4", "three lengths"),
        ("--grid 8x8x8 --kind life", "--grid 8x8"),
        ("--grid 100000", "of memory"),
        ("--grid 18446744073709551615", "of memory"),
        ("--image no/such/folder/u.png", "does not exist"),
        ("--image u.jpg", "u.png"),
    ] {
        fails(&format!("stencil {flags}"), 2, words);
    }
}

type Points = Vec<([isize; 3], f64)>;

fn weighted(start: Field, points: &Points, wraps: bool, steps: usize) -> Field {
    (0..steps).fold(start, |u, _| {
        let sum = |at| points.iter().fold(0.0, |sum, &(by, w)| sum + w * u.near(at, by, wraps));
        Field::new(u.size, sum)
    })
}

/// Runs `stencil --weights` on a file with that text.
fn with_weights(text: &str, flags: &str) -> std::process::Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own.toml"), text).unwrap();
    command(&format!("stencil --weights own.toml {flags}")).current_dir(&folder).output().unwrap()
}

#[test]
fn a_weights_file_of_format_1_keeps_its_meaning_across_a_restart() {
    let points = vec![
        ([0, 0, 0], 0.25),
        ([-1, 0, 0], 1.0 / 3.0),
        ([2, 0, 0], 1.0 / 24.0),
        ([0, -1, 0], 0.125),
        ([0, 1, 0], 0.1875),
        ([-1, 1, 0], 0.0625),
    ];
    let bell = |turns: f64| libm::exp(30.0 * (libm::cos(2.0 * PI * turns) - 1.0));
    let pulse = |[x, y, _]: [usize; 3]| bell(y as f64 / 9.0 - 0.43) * bell(x as f64 / 20.0 - 0.37);
    let field = weighted(Field::new([20, 9, 1], pulse), &points, true, 5);
    let folder = tempfile::tempdir().unwrap();
    let solve = |flags: &str| -> Value {
        let mut command = command(&format!("stencil --json --grid 20x9 {flags} --weights"));
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/weights-format-1.toml");
        serde_json::from_str(&printed(command.arg(file).current_dir(&folder))).unwrap()
    };
    solve("--steps 2 --machine bgl:3x2x1 --checkpoint saved");
    let run = solve("--steps 5 --machine bgl:2x2x1 --restart saved");
    assert_eq!((&run["kind"], &run["checksum"]), (&"weights".into(), &checksum("", &field).into()));
    let most = field.cells.iter().copied().fold(0.0, f64::max);
    assert!((run["range"][1].as_f64().unwrap() - most).abs() < 1e-15);
}

#[test]
fn random_weights_equal_the_serial_solver() {
    let mut dice = crate::support::Dice(17);
    for case in 0..24 {
        let (axes, wraps) = (2 + case % 2, case / 2 % 2 == 0);
        let size = [0, 1, 2].map(|axis| if axis < axes { 1 + dice.below(12) } else { 1 });
        let reach = [0, 1, 2].map(|axis| if axis < axes { dice.below(4) } else { 0 });
        let mut points = Points::new();
        for _ in 0..=dice.below(9) {
            let by = reach.map(|reach| dice.below(2 * reach + 1) as isize - reach as isize);
            points.retain(|point| point.0 != by);
            points.push((by, dice.below(200) as f64 / 101.0 - 1.0));
        }
        let row = |(by, weight): &([isize; 3], f64)| {
            format!("{:?}", &by[..axes]).replace(']', &format!(", {weight:?}],\n"))
        };
        let (rows, edges) = (points.iter().map(row), if wraps { "periodic" } else { "fixed" });
        let rows: String = rows.collect();
        let text = format!("format = 1\nstart = 'sines'\nedges = '{edges}'\npoints = [{rows}]");
        let machine = ["bgl:1x1x1", "bgl:3x2x2", "rhinet2:4 --shared"][case % 3];
        let [x, y, z] = size;
        let flags = format!("--json --steps 3 --grid {x}x{y}x{z} --machine {machine}");
        let run: Value = serde_json::from_slice(&with_weights(&text, &flags).stdout).unwrap();
        let field = weighted(analytic_heat(size, axes, 0.0), &points, wraps, 3);
        assert_eq!(run["checksum"], checksum("", &field), "{text} {flags}");
    }
}

#[test]
fn bad_weights_are_refused_with_their_line_and_unstable_ones_are_named() {
    for (rest, words) in [
        ("", "own.toml: it has no points"),
        ("points = [[0, 1]]", "line 2: write a point as"),
        ("points = [0, 0, 1]", "line 2: write a point as"),
        ("points = [[0, 0, 1],\n[0, 1, 0,5]]", "line 3: this point has 3 offsets"),
        ("points = [[0, 0, 1], [0, 0, 2]]", "[0, 0] is given twice"),
        ("points = [[0.5, 0, 1]]", "no whole number"),
        ("points = [[17, 0, 1]]", "from -16 to 16"),
        ("points = [[0, 0, '1/0']]", "is no number"),
        ("points = [[0, 0, nan]]", "is no number"),
        ("edges = 'open'", "use \"fixed\" or \"periodic\""),
        ("weights = 1", "unknown field `weights`"),
    ] {
        let output = with_weights(&format!("format = 1\n{rest}"), "");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{rest}: {said}");
    }
    let said = with_weights("format = 2", "").stderr;
    assert!(String::from_utf8_lossy(&said).contains("reads format 1"));
    let wild = "format = 1\npoints = [[0, 0, 1e200], [1, 0, -1e200]]";
    let said = with_weights(wild, "--grid 8 --steps 4 --machine bgl:2x1x1").stdout;
    assert!(String::from_utf8_lossy(&said).contains("unstable"));
}

#[test]
fn the_animation_shows_evenly_spread_steps_on_one_scale_and_leaves_the_run_unchanged() {
    let (folder, grid) = (tempfile::tempdir().unwrap(), [260, 9, 5]);
    let line = line("heat3d", grid, 6, "3x1x2");
    let flags = ["--json", "--animation", "u.png", "--frames", "4", "--image", "last.png"];
    let with: Value =
        serde_json::from_str(&printed(command(&line).args(flags).current_dir(&folder))).unwrap();
    assert_eq!(with["digest"], json(&line)["digest"]);

    let mut shades = vec![0; 260 * 9];
    let planes =
        [0, 2, 4, 6].map(|steps| heat(grid, 3, steps).cells[2 * 260 * 9..][..260 * 9].to_vec());
    let [least, most] =
        [f64::min, f64::max].map(|pick| planes.concat().into_iter().reduce(pick).unwrap());
    let open = |name: &str| {
        let file = std::fs::read(folder.path().join(name)).unwrap();
        png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap()
    };
    let mut reader = open("u.png");
    assert_eq!(reader.info().animation_control.unwrap().num_frames, 4);
    for plane in planes {
        reader.next_frame(&mut shades).unwrap();
        for (cell, &shade) in plane.iter().zip(&shades) {
            assert!(((cell - least) / (most - least) * 255.0 - f64::from(shade)).abs() < 0.51);
        }
    }
    assert!(open("last.png").info().animation_control.is_none());
}

#[test]
fn the_host_must_hold_every_message_and_frame_and_a_node_only_its_block() {
    let far = "format = 1\nedges = 'periodic'\npoints = [[16, 16, 16, 1]]";
    let output = with_weights(far, "--grid 64x32x32 --machine bgl:full");
    assert!(String::from_utf8_lossy(&output.stderr).contains("of memory"), "{output:?}");

    let folder = tempfile::tempdir().unwrap();
    let film = |flags: &str| {
        let line = format!("stencil --kind life --animation a.png --time-limit 1us {flags}");
        String::from_utf8(command(&line).current_dir(&folder).output().unwrap().stderr).unwrap()
    };
    assert!(film("--steps 9999999 --frames 9999999").contains("fewer --frames"));
    assert!(film("--steps 100 --machine bgl:1x1x1").contains("passed the limit"));
}
