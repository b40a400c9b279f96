//! Line charts of measurements.

use super::chart::{WIDTH, frame, key};
use super::grouped;
use crate::svg::{PALETTE, Scale, Svg, segment, short};

const HEIGHT: f64 = 280.0;
const GUIDE: &str = "#a9b2bf";

/// Named curves on one pair of axes. An axis is logarithmic if its values span a factor of 30.
#[derive(Clone, Debug)]
pub struct Curves {
    title: String,
    axes: [String; 2],
    curves: Vec<(String, Vec<[f64; 2]>)>,
    /// The curves that do not take the palette's colours in turn.
    colours: Vec<(String, &'static str)>,
    /// The curve that is no measurement.
    guide: Option<String>,
    marks_points: bool,
}

impl Curves {
    /// An empty chart, with the titles of its axes.
    pub fn new(title: &str, x: &str, y: &str) -> Self {
        let (curves, colours, guide, marks_points) = Default::default();
        let (title, axes) = (title.to_owned(), [x, y].map(String::from));
        Self { title, axes, curves, colours, guide, marks_points }
    }

    /// Has the x axis run from the first point to the last, with a label at each: for counts, such
    /// as of ranks.
    #[must_use]
    pub fn marking_points(self) -> Self {
        Self { marks_points: true, ..self }
    }

    /// Gives the curve of that name a colour such as `#0072b2`.
    pub fn colour(&mut self, curve: &str, colour: &'static str) {
        self.colours.retain(|(name, _)| name != curve);
        self.colours.push((curve.to_owned(), colour));
    }

    /// Draws the curve of that name as a line to compare the others with: dashed, with no points.
    pub fn guide(&mut self, curve: &str) {
        self.colour(curve, GUIDE);
        self.guide = Some(curve.to_owned());
    }

    /// Adds a point to the curve of that name. Negative and infinite values are left out.
    pub fn add(&mut self, curve: &str, x: f64, y: f64) {
        if [x, y].iter().all(|value| (0.0..f64::INFINITY).contains(value)) {
            let known = self.curves.iter().position(|(name, _)| name == curve);
            let index = known.unwrap_or_else(|| {
                self.curves.push((curve.to_owned(), Vec::new()));
                self.curves.len() - 1
            });
            let points = &mut self.curves[index].1;
            points.insert(points.partition_point(|point| point[0] <= x), [x, y]);
        }
    }

    pub(super) fn title(&self) -> &str {
        &self.title
    }

    pub(super) fn html(&self) -> String {
        let [mut across, up] = [0, 1].map(|axis| {
            let points = self.curves.iter().flat_map(|(_, points)| points);
            Scale::fit(&points.map(|point| point[axis]).collect::<Vec<_>>(), 30.0)
        });
        let mut ticks = across.ticks(label);
        if self.marks_points {
            let points = self.curves.iter().flat_map(|(_, points)| points);
            let mut marks: Vec<f64> = points.map(|point| point[0]).collect();
            marks.sort_by(f64::total_cmp);
            marks.dedup();
            if let [first, .., last] = marks[..] {
                across = Scale::between(first, last);
            }
            ticks = marks.iter().map(|&x| (across.place(x), grouped(x as u64))).collect();
        }
        let (mut svg, frame) = (Svg::default(), frame(HEIGHT));
        frame.y_axis(&mut svg, &self.axes[1], &up.ticks(label));
        frame.x_axis(&mut svg, &self.axes[0], &ticks);
        let curves = PALETTE.into_iter().cycle().zip(&self.curves).map(|(next, curve)| {
            let chosen = self.colours.iter().find(|(name, _)| *name == curve.0);
            (chosen.map_or(next, |&(_, colour)| colour), curve)
        });
        for (colour, (name, points)) in curves.clone() {
            if self.guide.as_ref() == Some(name) {
                let at = |[x, y]: [f64; 2]| [frame.x(across.place(x)), frame.y(up.place(y))];
                let path: String =
                    points.windows(2).map(|it| segment(at(it[0]), at(it[1]))).collect();
                svg.line(&path, colour, 1.5).set("stroke-dasharray", "5 5");
                continue;
            }
            let point = |&[x, y]: &[f64; 2]| {
                ([across.place(x), up.place(y)], format!("{name}: {}, {}", short(x), short(y)))
            };
            frame.curve(&mut svg, &points.iter().map(point).collect::<Vec<_>>(), colour, "none");
        }
        let key = key(curves.map(|(colour, (name, _))| (colour, name)));
        svg.inline(&self.title, [WIDTH, HEIGHT]) + &key
    }
}

fn label(value: f64) -> String {
    match value {
        1e6.. => format!("{}M", short(value / 1e6)),
        1e4.. => format!("{}k", short(value / 1e3)),
        1e3.. => grouped(value.round() as u64),
        _ => short(value),
    }
}
