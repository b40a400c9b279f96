//! Reads the tables, whose first lines give their formats. They are part of the program, so a
//! malformed line is a bug, and panics.

use crate::abi::call::LARGE_COUNT;

pub(super) const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

pub(super) fn is_handle(kind: &str) -> bool {
    HANDLES.contains(&kind)
}

/// The C type of one of the tables' kinds.
pub(super) fn c_type(kind: &str) -> String {
    match kind {
        "bool" | "index" | "length" | "weight" => "int".into(),
        "word" => "char".into(),
        "unused" => "void".into(),
        "attr" | "attr1" => "void*".into(),
        "Aint1" => "MPI_Aint".into(),
        _ if kind.starts_with(char::is_uppercase) => format!("MPI_{kind}"),
        _ => kind.into(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub name: &'static str,
    pub kind: &'static str,
    /// The kind in the `_c` form, if it is another.
    pub large: Option<&'static str>,
    /// What follows the kind: nothing, stars or brackets.
    pub shape: &'static str,
    pub constant: bool,
    pub c_only: bool,
}

impl Parameter {
    fn parse(text: &'static str) -> Self {
        let (c_only, text) = strip_mark(text, "C ");
        let (constant, text) = strip_mark(text, "const ");
        let (kind, name) = text.split_once(' ').expect("a parameter has a kind and a name");
        let (kind, shape) = kind.split_at(kind.find(['*', '[']).unwrap_or(kind.len()));
        let (kind, large) = split_at_first(kind, "|");
        Self { name, kind, large, shape, constant, c_only }
    }

    /// The parameter as the `_c` form has it, if that is the form in question.
    pub fn in_form(self, large: bool) -> Self {
        Self { kind: self.large.filter(|_| large).unwrap_or(self.kind), ..self }
    }

    /// Whether it is a choice buffer, which may have any type. The other `void*`s have one in
    /// Fortran.
    pub fn is_buffer(&self) -> bool {
        let is_typed =
            matches!(self.name, "baseptr" | "extra_state") || self.name.starts_with("logical_");
        self.kind == "void" && !is_typed
    }

    /// The C expression for the number of elements, where the table gives one.
    pub fn length(&self) -> &'static str {
        self.shape.trim_matches(['[', ']'])
    }

    /// The parameter as C declares it under `name`, which may be empty.
    pub fn declared(&self, large: bool, name: &str) -> String {
        let kind = c_type(self.in_form(large).kind);
        let constant = if self.constant { "const " } else { "" };
        let (stars, brackets) = match split_at_first(self.shape, "[") {
            // The standard declares the place for an attribute's value as a plain `void*`.
            _ if self.kind.starts_with("attr") => ("", ""),
            (stars, None) => (stars, ""),
            (stars, Some("][3]")) => (stars, "[][3]"),
            (stars, Some(_)) => (stars, "[]"),
        };
        format!("{constant}{kind}{stars} {name}{brackets}").trim_end().into()
    }
}

/// Where a function's work is done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Body {
    /// In the Rust entry of its name.
    Entry,
    /// In the entry of another function, or of its `_c` form.
    Alias(&'static str),
    /// In the stub, which casts a handle.
    Cast,
    /// In local.c.
    Local,
}

pub(super) struct Function {
    /// Without `MPI_`.
    pub name: &'static str,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// The kind of the result, unless that is an error code.
    pub result: Option<&'static str>,
    pub body: Body,
    pub c_only: bool,
}

impl Function {
    fn parse(line: &'static str) -> Self {
        let (c_only, line) = strip_mark(line, "C ");
        let (line, how) = split_at_first(line, " = ");
        let (line, result) = split_at_first(line, " -> ");
        let (name, list) = (line.strip_suffix(')').and_then(|line| line.split_once('(')))
            .expect("a function has a list of parameters");
        let (list, dots) = split_at_first(list, ", ...");
        let parameters = list.split_terminator(", ").map(Parameter::parse).collect();
        let body = match how {
            None => Body::Entry,
            Some("cast") => Body::Cast,
            Some("local") => Body::Local,
            Some(other) => Body::Alias(other),
        };
        Self { name, parameters, variadic: dots.is_some(), result, body, c_only }
    }

    /// Whether one of its parameters is of that kind.
    pub fn takes(&self, kind: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.kind == kind)
    }

    pub fn has_large_form(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.large.is_some())
    }

    /// The name and the flags with which the plain form calls Rust, if it does.
    pub fn entry(&self) -> Option<(&'static str, i32)> {
        let flags = |name: &str| if name.ends_with("_c") { LARGE_COUNT } else { 0 };
        match self.body {
            Body::Entry => Some((self.name, flags(self.name))),
            Body::Alias(other) => Some((other.strip_suffix("_c").unwrap_or(other), flags(other))),
            Body::Cast | Body::Local => None,
        }
    }
}

pub(super) struct Constant {
    /// Without `MPI_`.
    pub name: &'static str,
    pub kind: &'static str,
    pub value: i32,
    pub c_only: bool,
}

pub(super) fn functions() -> Vec<Function> {
    lines(include_str!("functions.txt")).map(Function::parse).collect()
}

/// The callbacks and procedures that only the module `mpi_f08` declares.
pub(super) fn f08_extras() -> Vec<Function> {
    lines(include_str!("f08.txt")).map(Function::parse).collect()
}

pub(super) fn constants() -> Vec<Constant> {
    let (mut constants, mut c_only, mut kind) = (Vec::new(), false, "");
    for line in lines(include_str!("constants.txt")) {
        if line.starts_with('[') {
            (c_only, kind) = strip_mark(line.trim_matches(['[', ']']), "C ");
            continue;
        }
        for pair in line.split(' ') {
            let (name, value) = pair.split_once('=').expect("a constant has a value");
            let (hex, digits) = strip_mark(value, "0x");
            let value = i32::from_str_radix(digits, if hex { 16 } else { 10 }).expect("a number");
            constants.push(Constant { name, kind, value, c_only });
        }
    }
    constants
}

fn lines(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether a text starts with `mark`, and the rest of it.
fn strip_mark<'a>(text: &'a str, mark: &str) -> (bool, &'a str) {
    text.strip_prefix(mark).map_or((false, text), |rest| (true, rest))
}

fn split_at_first<'a>(text: &'a str, at: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}
