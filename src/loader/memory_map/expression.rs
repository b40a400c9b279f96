//! The expressions by which DWARF says where a variable is, or what its value is (DWARF 5, section
//! 2.5). Only the operations that compilers use for variables in memory, pointers and the bounds
//! of arrays are understood.

use std::ops::Range;

use addr2line::gimli::{self, Encoding, Operation};

use super::Slice;

#[derive(Clone, Copy)]
enum Step {
    Constant(usize),
    /// An address in the expression's own file.
    Address(usize),
    Register(u16),
    FrameBase,
    /// The canonical frame address: the stack pointer before the call of the frame's function.
    FrameEnd,
    /// Reads so many bytes.
    Load(u8),
    Combine(fn(usize, usize) -> usize),
}

#[derive(Clone)]
pub(super) struct Expression {
    steps: Box<[Step]>,
    /// Whether it gives the variable's value, and not its address.
    pub is_value: bool,
}

/// A variable's expressions, each with the code where it holds.
#[derive(Clone, Default)]
pub(super) struct Location(pub Vec<(Range<usize>, Expression)>);

/// What an expression may read. `None` is for what is lost, or not safe to read.
pub(super) trait Context {
    fn file_start(&self) -> usize;
    fn register(&self, number: u16) -> Option<usize>;
    fn frame_base(&self) -> Option<usize>;
    fn frame_end(&self) -> Option<usize>;
    fn load(&self, address: usize, bytes: usize) -> Option<usize>;
}

impl Expression {
    /// `indexed` looks up an entry in the unit's table of addresses.
    pub(super) fn parse(
        gimli::Expression(mut bytes): gimli::Expression<Slice<'_>>,
        encoding: Encoding,
        indexed: &dyn Fn(gimli::DebugAddrIndex) -> Option<u64>,
    ) -> Option<Self> {
        use Step::{Combine, Constant};
        const ADD: Step = Combine(usize::wrapping_add);
        let (mut steps, mut is_value) = (Vec::new(), false);
        while !bytes.is_empty() {
            let operation = Operation::parse(&mut bytes, encoding).ok().filter(|_| !is_value)?;
            is_value = matches!(operation, Operation::Register { .. } | Operation::StackValue);
            let some: &[Step] = match operation {
                Operation::StackValue => &[],
                Operation::Register { register } => &[Step::Register(register.0)],
                Operation::RegisterOffset { register, offset, .. } => {
                    &[Step::Register(register.0), Constant(offset as usize), ADD]
                }
                Operation::FrameOffset { offset } => {
                    &[Step::FrameBase, Constant(offset as usize), ADD]
                }
                Operation::CallFrameCFA => &[Step::FrameEnd],
                Operation::Address { address } => &[Step::Address(address as usize)],
                Operation::AddressIndex { index } => &[Step::Address(indexed(index)? as usize)],
                Operation::UnsignedConstant { value } => &[Constant(value as usize)],
                Operation::SignedConstant { value } => &[Constant(value as usize)],
                Operation::Deref { size: size @ 1..=8, space: false, .. } => &[Step::Load(size)],
                Operation::PlusConstant { value } => &[Constant(value as usize), ADD],
                Operation::Plus => &[ADD],
                Operation::Minus => &[Combine(usize::wrapping_sub)],
                Operation::Mul => &[Combine(usize::wrapping_mul)],
                Operation::And => &[Combine(|a, b| a & b)],
                Operation::Shl => &[Combine(|a, b| a.unbounded_shl(b as u32))],
                Operation::Shr => &[Combine(|a, b| a.unbounded_shr(b as u32))],
                Operation::Shra => &[Combine(|a, b| (a as isize).unbounded_shr(b as u32) as usize)],
                _ => return None,
            };
            steps.extend_from_slice(some);
        }
        Some(Self { steps: steps.into(), is_value })
    }

    pub(super) fn evaluate(&self, context: &dyn Context) -> Option<usize> {
        let (mut stack, mut depth) = ([0; 8], 0usize);
        for &step in &self.steps {
            let mut pop = || {
                depth = depth.checked_sub(1)?;
                Some(stack[depth])
            };
            let value = match step {
                Step::Constant(value) => value,
                Step::Address(offset) => context.file_start().wrapping_add(offset),
                Step::Register(number) => context.register(number)?,
                Step::FrameBase => context.frame_base()?,
                Step::FrameEnd => context.frame_end()?,
                Step::Load(bytes) => context.load(pop()?, bytes.into())?,
                Step::Combine(combine) => {
                    let second = pop()?;
                    combine(pop()?, second)
                }
            };
            *stack.get_mut(depth)? = value;
            depth += 1;
        }
        Some(stack[depth.checked_sub(1)?])
    }

    /// The value of a variable of eight bytes that is located so.
    pub(super) fn word(&self, context: &dyn Context) -> Option<usize> {
        let result = self.evaluate(context)?;
        if self.is_value { Some(result) } else { context.load(result, 8) }
    }

    /// The address in its file, if it is that of a static variable.
    pub(super) fn static_address(&self) -> Option<usize> {
        match *self.steps {
            _ if self.is_value => None,
            [Step::Address(address)] => Some(address),
            _ => None,
        }
    }

    /// Whether it reads memory, which holds anything until the declaration has been run.
    pub(super) fn is_indirect(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Load(_)))
    }
}

impl Location {
    /// The expression for the instruction at an address in the file.
    pub(super) fn at(&self, instruction: usize) -> Option<&Expression> {
        self.0.iter().find(|(code, _)| code.contains(&instruction)).map(|it| &it.1)
    }
}
