//! The colours of curves. An algorithm or a machine has the same one in every plot.

use midplane::svg::PALETTE;

/// The names that have each colour of the palette. No two algorithms of one collective share one.
const NAMES: [&[&str]; PALETTE.len()] = [
    &["tree", "bgl"],
    &["binomial", "rhinet2", "torus"],
    &["recursive-doubling", "recursive-halving", "dissemination", "scatter-allgather", "fugaku"],
    &["rabenseifner", "bruck", "lumi"],
    &["ring", "leonardo"],
    &["direct", "wire", "multicast", "rhinet1", "dragonfly"],
    &["hierarchical", "archer2"],
    &["pairwise", "fattree", "node"],
];

/// The colours of one picture or page, by the curves that have them.
#[derive(Default)]
pub struct Colours(Vec<(String, &'static str)>);

impl Colours {
    /// The colour of the algorithm or the machine that `label` starts with. If there is none, or
    /// another curve has taken it, the one that the fewest have.
    pub fn of(&mut self, label: &str) -> &'static str {
        if let Some((_, colour)) = self.0.iter().find(|(known, _)| known == label) {
            return colour;
        }
        let name = label.split([':', ',', ' ']).next().unwrap_or(label);
        let own = NAMES.iter().position(|names| names.contains(&name)).map(|at| PALETTE[at]);
        let users = |colour: &&str| self.0.iter().filter(|(_, taken)| taken == colour).count();
        let colour = own.into_iter().chain(PALETTE).min_by_key(users).expect("there are colours");
        self.0.push((label.to_owned(), colour));
        colour
    }
}

#[cfg(test)]
mod tests {
    use midplane::Collective;

    use super::*;

    #[test]
    fn an_algorithm_keeps_its_colour_beside_all_others_of_its_collective() {
        for collective in Collective::ALL {
            let mut together = Colours::default();
            for name in collective.algorithms().iter().rev().map(ToString::to_string) {
                assert_eq!(
                    together.of(&name),
                    Colours::default().of(&name),
                    "{collective}: {name}"
                );
            }
        }
    }
}
