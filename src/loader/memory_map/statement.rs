//! The names in the source text of a call.
//!
//! Debug information does not say when a variable is in use. An optimiser gives the place of one
//! that is not to temporaries, and a pointer that is not may hold any address. A variable that the
//! call's own statement names is in use.

/// A statement is followed over so many lines, each way.
const MOST_LINES: usize = 24;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Statement {
    /// In lower case if they are Fortran's, as its debug information has them.
    pub names: Vec<String>,
    /// Whether it gives a pointer another type than `void *`.
    pub has_cast: bool,
}

impl Statement {
    /// The statement around a line, which counts from 1. Compilers give a call's first line or its
    /// last, so it reaches both ways until its brackets pair up.
    pub(super) fn at(source: &str, line: usize, is_fortran: bool) -> Self {
        let first = line.saturating_sub(1 + MOST_LINES);
        let near = source.lines().skip(first).take(line - first + MOST_LINES);
        let lines: Vec<String> = near.map(|it| without_prose(it, is_fortran)).collect();
        let Some(own) = (line - first).checked_sub(1).filter(|&it| it < lines.len()) else {
            return Self::default();
        };
        let (mut start, mut end) = (own, own + 1);
        let text = loop {
            let text = lines[start..end].join(" ");
            let (mut depth, mut least) = (0, 0);
            for character in text.chars() {
                depth += i32::from(character == '(') - i32::from(character == ')');
                least = least.min(depth);
            }
            match (least < 0 && start > 0, depth > least && end < lines.len()) {
                (true, _) => start -= 1,
                (_, true) => end += 1,
                _ => break if is_fortran { text.to_lowercase() } else { text },
            }
        };
        let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
        let dense: String = text.split_whitespace().collect();
        Self {
            names: words.filter(|word| !word.is_empty()).map(String::from).collect(),
            has_cast: dense.replace("void*", "").contains("*)")
                || dense.contains("reinterpret_cast"),
        }
    }

    pub(super) fn names(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }
}

/// A line without its comments and strings.
fn without_prose(mut line: &str, is_fortran: bool) -> String {
    let marks: &[(&str, &str)] = match is_fortran {
        true => &[("!", "\n"), ("\"", "\""), ("'", "'")],
        false => &[("//", "\n"), ("/*", "*/"), ("\"", "\""), ("'", "'")],
    };
    let mut code = String::new();
    while let Some((at, (open, close))) =
        marks.iter().filter_map(|mark| Some((line.find(mark.0)?, mark))).min()
    {
        code = code + &line[..at] + " ";
        line = line[at + open.len()..].split_once(close).map_or("", |it| it.1);
    }
    code + line
}

#[cfg(test)]
mod tests {
    use super::Statement;

    #[test]
    fn a_statement_has_all_its_lines_and_no_words_of_comments_or_strings() {
        let c = "before(a);\nsend((void *)b, /* c) */ \"d(\", // e\n  f[1]);\nafter((int *) g);";
        for line in [2, 3] {
            let statement = Statement::at(c, line, false);
            assert_eq!(statement.names, ["send", "void", "b", "f", "1"]);
            assert!(!statement.has_cast);
        }
        assert!(Statement::at(c, 4, false).has_cast);
        let fortran = "x = 1\nCALL Send(A(1), & ! b\n  c)\ny = 2";
        assert_eq!(Statement::at(fortran, 3, true).names, ["call", "send", "a", "1", "c"]);
        assert_eq!([0, 9].map(|line| Statement::at(c, line, false)), <[_; 2]>::default());
    }
}
