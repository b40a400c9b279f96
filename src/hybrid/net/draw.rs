//! Pictures of a net.

use super::{Net, Role, Transition};
use crate::hybrid::text::escaped;

/// The height of a line of text, and the width of one of its letters, in pixels.
const LINE: usize = 18;
const LETTER: f64 = 7.3;
/// The width that arcs have to bend in.
const BEND: usize = 110;
const COLOURS: [&str; 6] = ["#1f6fb4", "#c2570c", "#2b8a3e", "#9c36b5", "#b0233a", "#0b7285"];

fn width<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    (texts.map(|text| text.chars().count()).max().unwrap_or(0) as f64 * LETTER) as usize + 20
}

impl Transition {
    fn caption(&self) -> Vec<String> {
        let on = match (self.kind.on_cpu, self.kind.on_gpu) {
            (true, true) => "CPU or GPU",
            (true, false) => "CPU",
            _ => "GPU",
        };
        let call = self.kind.routine.iter().map(|routine| format!("{} on {on}", routine.name));
        [self.kind.name.clone()].into_iter().chain(call).chain(self.notes.clone()).collect()
    }
}

impl Net {
    /// The net in Graphviz's language. Read arcs are dashed, and final places have a double edge.
    pub fn to_dot(&self) -> String {
        let text = |text: &str| {
            text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"")
        };
        let mut dot = format!("digraph \"{}\" {{\n  rankdir=LR;\n", text(&self.name));
        for (number, place) in self.places.iter().enumerate() {
            let (name, edges) = (text(&place.name), 1 + u8::from(place.is_final));
            dot += &format!("  p{number} [label=\"{name}\", peripheries={edges}];\n");
        }
        for (number, arc) in self.marking.iter().enumerate() {
            dot += &format!("  m{number} [label=\"{}\", shape=plaintext];\n", text(&arc.text));
            dot += &format!("  m{number} -> p{} [style=dotted];\n", arc.place);
        }
        for (number, transition) in self.transitions.iter().enumerate() {
            let caption: Vec<String> = transition.caption().iter().map(|it| text(it)).collect();
            dot += &format!("  t{number} [label=\"{}\", shape=box];\n", caption.join("\\n"));
            for arc in &transition.arcs {
                let (place, label) = (arc.place, text(&arc.text));
                dot += &match arc.role {
                    Role::Take => format!("  p{place} -> t{number} [label=\"{label}\"];\n"),
                    Role::Give => format!("  t{number} -> p{place} [label=\"{label}\"];\n"),
                    Role::Read => format!(
                        "  p{place} -> t{number} [label=\"{label}\", style=dashed, dir=none];\n"
                    ),
                };
            }
        }
        dot + "}\n"
    }

    /// The net as an SVG picture. Transitions stand in the middle. Each place is drawn on their
    /// left, where arcs leave it, and again on their right, where arcs enter it.
    pub fn to_svg(&self) -> String {
        let arcs = || self.transitions.iter().flat_map(|transition| &transition.arcs);
        let labels = |gives| arcs().filter(move |arc| (arc.role == Role::Give) == gives);
        let captions: Vec<Vec<String>> = self.transitions.iter().map(Transition::caption).collect();
        let starts: Vec<String> = (self.marking.iter())
            .map(|arc| format!("{} starts with {}", self.places[arc.place].name, arc.text))
            .collect();
        let radius = width(self.places.iter().map(|place| &place.name)) / 2 + 4;
        let left = 2 * radius + 10 + BEND + width(labels(false).map(|arc| &arc.text));
        let right = left + width(captions.iter().flatten());
        let far = right + width(labels(true).map(|arc| &arc.text)) + BEND;
        let wide = (far + 2 * radius + 10).max(width(starts.iter()));

        let top = (starts.len() + 3) * LINE;
        let lines = |(transition, caption): (&Transition, &Vec<String>)| {
            let gives = transition.arcs.iter().filter(|arc| arc.role == Role::Give).count();
            caption.len().max(gives).max(transition.arcs.len() - gives)
        };
        let heights: Vec<usize> =
            self.transitions.iter().zip(&captions).map(|it| lines(it) * LINE + 12).collect();
        let tall = heights.iter().map(|it| it + LINE).sum::<usize>().max(self.places.len() * 56);
        let level = |place: usize| top + (2 * place + 1) * tall / (2 * self.places.len());

        let words = |x: usize, y: usize, style: &str, text: &str| {
            format!("<text x='{x}' y='{y}' {style}>{}</text>\n", escaped(text))
        };
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{wide}' height='{}' font-size='12' \
             font-family='monospace'>\n<rect width='100%' height='100%' fill='white'/>\n\
             <marker id='tip' viewBox='0 0 8 8' refX='8' refY='4' markerWidth='8' markerHeight='8' \
             orient='auto'><path d='M0 0L8 4L0 8z'/></marker>\n",
            top + tall
        );
        svg += &words(10, LINE, "font-weight='bold'", &self.name);
        svg.extend(starts.iter().enumerate().map(|(at, it)| words(10, (at + 2) * LINE, "", it)));
        for (number, place) in self.places.iter().enumerate() {
            let (y, colour) = (level(number), COLOURS[number % COLOURS.len()]);
            for x in [radius + 10, far + radius] {
                for inset in [0, 3].iter().take(1 + usize::from(place.is_final)) {
                    let (rx, ry) = (radius - inset, 22 - inset);
                    svg += &format!(
                        "<ellipse cx='{x}' cy='{y}' rx='{rx}' ry='{ry}' fill='none' stroke='{colour}'/>\n"
                    );
                }
                svg += &words(x, y + 4, "text-anchor='middle'", &place.name);
            }
        }
        let mut y = top;
        for ((transition, caption), height) in self.transitions.iter().zip(&captions).zip(heights) {
            svg += &format!(
                "<rect x='{left}' y='{y}' width='{}' height='{height}' fill='#f1f3f5' stroke='black'/>\n",
                right - left
            );
            for (at, text) in caption.iter().enumerate() {
                let style = if at == 0 { "font-weight='bold'" } else { "" };
                svg += &words(left + 10, y + (at + 1) * LINE, style, text);
            }
            let mut ports = [y, y];
            for arc in &transition.arcs {
                let port = &mut ports[usize::from(arc.role == Role::Give)];
                *port += LINE;
                let (port, end, colour) =
                    (*port, level(arc.place), COLOURS[arc.place % COLOURS.len()]);
                let (path, x, anchor) = if arc.role == Role::Give {
                    let (x, mid) = (far - BEND, far - BEND / 2);
                    (
                        format!("M{right} {port}H{x}C{mid} {port} {mid} {end} {far} {end}"),
                        right + 6,
                        "start",
                    )
                } else {
                    let (x, mid) = (2 * radius + 10, 2 * radius + 10 + BEND / 2);
                    let bent = x + BEND;
                    (
                        format!("M{x} {end}C{mid} {end} {mid} {port} {bent} {port}H{left}"),
                        left - 12,
                        "end",
                    )
                };
                let style = if arc.role == Role::Read {
                    "stroke-dasharray='5 3'"
                } else {
                    "marker-end='url(#tip)'"
                };
                svg += &format!("<path d='{path}' fill='none' stroke='{colour}' {style}/>\n");
                svg += &words(
                    x,
                    port - 4,
                    &format!("text-anchor='{anchor}' fill='{colour}'"),
                    &arc.text,
                );
            }
            y += height + LINE;
        }
        svg + "</svg>\n"
    }
}
