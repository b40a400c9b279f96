//! Words that follow the number of ranks, such as `bgl:{x}x{y}x{z}` or `--cells={4096/n}`.

use std::ffi::{OsStr, OsString};

use midplane::{Error, Result, dims_create};

/// Deeper brackets are a mistake, and could overflow the stack.
const DEEPEST: usize = 32;
const ADVICE: &str = "use n, x, y, z, p, q, numbers, + - * /, brackets, sqrt() and cbrt(), or write \
                      {{ and }} for braces";

/// What the names stand for in one run.
pub struct Values([(&'static str, f64); 6]);

impl Values {
    pub fn of(ranks: usize) -> Result<Self> {
        let (mut cube, mut square) = ([0; 3], [0; 2]);
        dims_create(ranks, &mut cube)?;
        dims_create(ranks, &mut square)?;
        let ([x, y, z], [p, q]) = (cube, square);
        let named = [("n", ranks), ("x", x), ("y", y), ("z", z), ("p", p), ("q", q)];
        Ok(Self(named.map(|(name, value)| (name, value as f64))))
    }

    /// Replaces each expression in braces with the nearest whole number.
    pub fn fill(&self, word: &OsStr) -> Result<OsString> {
        let Some(mut rest) = word.to_str() else { return Ok(word.to_owned()) };
        let refuse = |problem: &str| Error::Config(format!("in {word:?}, {problem}; {ADVICE}"));
        let mut filled = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            filled += &rest[..at];
            if let Some(after) = after.strip_prefix(brace) {
                (filled, rest) = (filled + brace, after);
                continue;
            }
            let inside = after.split_once('}').filter(|_| brace == "{");
            let (expression, after) = inside.ok_or_else(|| refuse("a brace stands alone"))?;
            let mut parser = Parser { rest: expression, values: self };
            let value = parser.sum(0).filter(|_| parser.rest.trim().is_empty());
            let value =
                value.ok_or_else(|| refuse(&format!("{{{expression}}} is no expression")))?;
            // Beyond 2^53 a double has lost its last digits.
            if value.is_nan() || value.abs() >= 2f64.powi(53) {
                let ranks = self.0[0].1;
                return Err(refuse(&format!(
                    "{{{expression}}} has no whole value for {ranks} ranks"
                )));
            }
            (filled, rest) = (filled + &(value.round() as i64).to_string(), after);
        }
        Ok((filled + rest).into())
    }
}

/// Evaluates by recursive descent.
struct Parser<'a> {
    rest: &'a str,
    values: &'a Values,
}

impl Parser<'_> {
    /// Takes the next sign, if it is one of `signs`.
    fn take(&mut self, signs: &str) -> Option<char> {
        let mut chars = self.rest.trim_start().chars();
        let sign = chars.next().filter(|&sign| signs.contains(sign))?;
        self.rest = chars.as_str();
        Some(sign)
    }

    fn sum(&mut self, depth: usize) -> Option<f64> {
        let mut sum = self.product(depth)?;
        while let Some(sign) = self.take("+-") {
            sum += self.product(depth)? * if sign == '+' { 1.0 } else { -1.0 };
        }
        Some(sum)
    }

    fn product(&mut self, depth: usize) -> Option<f64> {
        let mut product = self.factor(depth)?;
        while let Some(sign) = self.take("*/") {
            let factor = self.factor(depth)?;
            product = if sign == '*' { product * factor } else { product / factor };
        }
        Some(product)
    }

    fn factor(&mut self, depth: usize) -> Option<f64> {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        let function: fn(f64) -> f64 = match word {
            "" => std::convert::identity,
            "sqrt" => f64::sqrt,
            "cbrt" => f64::cbrt,
            _ => {
                let named = self.values.0.iter().find(|(name, _)| *name == word);
                return named.map(|it| it.1).or_else(|| word.parse().ok());
            }
        };
        self.take("(").filter(|_| depth < DEEPEST)?;
        let inner = self.sum(depth + 1)?;
        self.take(")").map(|_| function(inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(word: &str, ranks: usize) -> Result<OsString> {
        Values::of(ranks)?.fill(word.as_ref())
    }

    #[test]
    fn expressions_follow_the_ranks_and_the_rules_of_arithmetic() {
        for (word, ranks, filled) in [
            ("bgl:{x}x{y}x{z}", 24, "bgl:4x3x2"),
            ("{p},{q}", 24, "6,4"),
            ("{ 2 + 3*n - 8/2/2 }", 5, "15"),
            ("{(2+3)*n}é{1e3/n}", 3, "15é333"),
            ("{10*cbrt(n)}{sqrt(n)}", 64, "408"),
            ("{{n}}{{{n}}}", 2, "{n}{2}"),
        ] {
            assert_eq!(fill(word, ranks).unwrap(), filled);
        }
    }

    #[test]
    fn what_is_no_expression_is_refused() {
        let deep = format!("{{{}n{}}}", "(".repeat(100_000), ")".repeat(100_000));
        for word in
            ["{", "}", "{}", "{m}", "{n n}", "{n*}", "{(n}", "{1/(n-2)}", "{nan}", "{é}", &deep]
        {
            assert!(fill(word, 2).is_err(), "{word}");
        }
    }
}
