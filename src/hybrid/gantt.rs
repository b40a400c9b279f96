//! Gantt charts.

use super::Report;
use super::report::{Activity, Booking};
use super::text::escaped;

/// Above this many spans, a picture shows what each pixel mostly holds instead of every span.
const MOST_BARS: usize = 20_000;
const COLOURS: [&str; 8] =
    ["#d1495b", "#edae49", "#2b8a3e", "#1f6fb4", "#9c36b5", "#0b9aa5", "#8c564b", "#e377c2"];
const COPY_COLOURS: [&str; 2] = ["#adb5bd", "#495057"];

impl Report {
    /// The transitions, then the two directions of copying.
    fn legend(&self) -> Vec<&str> {
        self.graph.kinds.iter().map(|kind| &*kind.name).chain(["to GPU", "to host"]).collect()
    }

    /// A booking's place in the legend.
    fn shade(&self, booking: &Booking) -> usize {
        match booking.activity {
            Activity::Compute => self.graph.kind_of(booking.subject as usize),
            Activity::Upload => self.graph.kinds.len(),
            Activity::Download => self.graph.kinds.len() + 1,
        }
    }

    fn shades_used(&self) -> Vec<usize> {
        let mut used = vec![false; self.legend().len()];
        self.bookings.iter().for_each(|booking| used[self.shade(booking)] = true);
        (0..used.len()).filter(|&shade| used[shade]).collect()
    }

    /// For each processor and each of `width` equal times: what it did most, if it was mostly busy.
    fn cells(&self, width: usize) -> Vec<Vec<Option<usize>>> {
        let scale = width as f64 / self.elapsed().as_picos().max(1) as f64;
        let mut rows = vec![vec![Vec::<(usize, f64)>::new(); width]; self.usage().len()];
        for booking in &self.bookings {
            let [start, end] = [booking.start, booking.end].map(|at| at.as_picos() as f64 * scale);
            let (row, shade) = (&mut rows[self.row(booking.processor)], self.shade(booking));
            for (at, cell) in
                row.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
            {
                let share = end.min(at as f64 + 1.0) - start.max(at as f64);
                match cell.iter_mut().find(|(known, _)| *known == shade) {
                    Some((_, total)) => *total += share,
                    None => cell.push((shade, share)),
                }
            }
        }
        let most = |cell: &Vec<(usize, f64)>| {
            let busy = cell.iter().map(|(_, share)| share).sum::<f64>() >= 0.5;
            cell.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| busy).map(|(shade, _)| *shade)
        };
        rows.iter().map(|row| row.iter().map(most).collect()).collect()
    }

    /// A Gantt chart for a terminal: a line for each processor, with `width` columns of time
    /// (from 20 to 1,000), then a legend.
    pub fn gantt_text(&self, width: usize) -> String {
        let (width, legend) = (width.clamp(20, 1000), self.legend());
        let mut letters = Vec::new();
        for name in &legend[..legend.len() - 2] {
            let choices = name.chars().filter(char::is_ascii_alphabetic).chain('A'..='Z');
            let letter = { choices }.find(|letter| !letters.contains(letter));
            letters.push(letter.unwrap_or('#'));
        }
        letters.extend(['>', '<']);
        let mut chart = String::new();
        for (usage, row) in self.usage().iter().zip(self.cells(width)) {
            let row: String = row.iter().map(|cell| cell.map_or('.', |it| letters[it])).collect();
            chart += &format!("{:<9}{row}\n", usage.processor);
        }
        let keys =
            self.shades_used().into_iter().map(|it| format!("{} {}  ", letters[it], legend[it]));
        let (keys, rest): (String, _) = (keys.collect(), width - 1);
        chart + &format!("{:9}0{:>rest$}\n{:9}{keys}. idle\n", "", self.elapsed(), "")
    }

    /// A Gantt chart as an SVG picture. Pointing at a bar names its task and times.
    pub fn gantt_svg(&self) -> String {
        const LEFT: usize = 70;
        const WIDTH: usize = 1000;
        const ROW: usize = 26;
        let (legend, used, kinds) = (self.legend(), self.shades_used(), self.graph.kinds.len());
        let colour = |shade: usize| match shade.checked_sub(kinds) {
            Some(direction) => COPY_COLOURS[direction],
            None => COLOURS[shade % COLOURS.len()],
        };
        let bottom = 10 + ROW * self.usage().len();
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-size='12' \
             font-family='sans-serif'>\n<rect width='100%' height='100%' fill='white'/>\n",
            LEFT + WIDTH + 90,
            bottom + 40 + 20 * used.len().div_ceil(8)
        );
        for (row, usage) in self.usage().iter().enumerate() {
            let (y, x, idle) = (ROW * row + 25, LEFT + WIDTH + 6, 100.0 * usage.idle);
            svg += &format!("<text x='8' y='{y}'>{}</text>", usage.processor);
            svg += &format!("<text x='{x}' y='{y}'>{idle:.1} % idle</text>\n");
        }
        for fifth in 0..=5 {
            let (x, y, time) =
                (LEFT + WIDTH * fifth / 5, bottom + 14, self.elapsed() / 5 * fifth as u64);
            svg += &format!("<path d='M{x} 6V{bottom}' stroke='#dee2e6'/>");
            svg += &format!("<text x='{x}' y='{y}' text-anchor='middle'>{time}</text>\n");
        }
        let bar = |row: usize, start: f64, end: f64, shade: usize, title: &str| {
            // A hairline parts neighbours that are wide enough to show it.
            let width = if end - start > 3.0 { end - start - 0.6 } else { end - start };
            format!(
                "<rect x='{:.3}' y='{}' width='{width:.3}' height='{}' fill='{}'><title>{}</title></rect>\n",
                LEFT as f64 + start,
                10 + ROW * row,
                ROW - 5,
                colour(shade),
                escaped(title)
            )
        };
        if self.bookings.len() <= MOST_BARS {
            let scale = WIDTH as f64 / self.elapsed().as_picos().max(1) as f64;
            for booking @ Booking { processor, start, end, .. } in &self.bookings {
                let title = format!("{}: {start} to {end}", self.name(booking));
                let [start, end] = [start, end].map(|at| at.as_picos() as f64 * scale);
                svg += &bar(self.row(*processor), start, end, self.shade(booking), &title);
            }
        } else {
            for (row, cells) in self.cells(WIDTH).iter().enumerate() {
                let mut at = 0.0;
                for run in cells.chunk_by(PartialEq::eq) {
                    let end = at + run.len() as f64;
                    svg.extend(run[0].map(|shade| bar(row, at, end, shade, legend[shade])));
                    at = end;
                }
            }
        }
        for (at, &shade) in used.iter().enumerate() {
            let (x, y) = (LEFT + 125 * (at % 8), bottom + 30 + 20 * (at / 8));
            svg +=
                &format!("<rect x='{x}' y='{y}' width='12' height='12' fill='{}'/>", colour(shade));
            svg +=
                &format!("<text x='{}' y='{}'>{}</text>\n", x + 17, y + 11, escaped(legend[shade]));
        }
        svg + "</svg>\n"
    }
}
