//! Ranges on the command line, such as `8..1M`.

/// One number, or those that double from one up to another.
#[derive(Clone)]
pub struct Doubling(pub Vec<usize>);

impl Doubling {
    /// `number` reads each end. In an error, it is called a `noun`.
    pub fn parse<E: ToString>(
        text: &str,
        noun: &str,
        number: impl Fn(&str) -> Result<usize, E>,
    ) -> Result<Self, String> {
        let ends = text.split_once("..").unwrap_or((text, text));
        let [first, last] = [ends.0, ends.1].map(|end| number(end).map_err(|why| why.to_string()));
        let (first, last) = (first?, last?);
        if first > last {
            return Err(format!("put the smaller {noun} first, as in {}..{}", ends.1, ends.0));
        }
        let doubled = |size: &usize| Some(size.checked_mul(2)?.max(1));
        let all = std::iter::successors(Some(first), doubled);
        Ok(Self(all.take_while(|&size| size <= last).collect()))
    }
}
