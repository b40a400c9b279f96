//! Reduction operations and `MPI_Reduce_local` (MPI 4.1, sections 6.9.2, 6.9.5 and 6.9.7).

use super::call::{Call, entries};
use super::error::{Class, Outcome};
use super::handles::{Handle, Kind};
use super::host::Argument;
use super::pointers::{Address, Callback, Ptr, by_reference};
use crate::mpi::{Basic, CallbackOp, Predefined, Reduction};
use crate::observe::FindingKind;
use crate::protocol::Operator;

/// An operation that the program has made.
pub(super) struct UserOperation {
    function: Callback,
    commutes: bool,
}

impl Call<'_> {
    /// Looks up an operation to reduce values of `datatype` with.
    #[inline(always)]
    pub(super) fn reduction(&self, op: Handle, datatype: Handle) -> Outcome<Reduction<'static>> {
        let Some(op) = Predefined::from_code(op.0) else {
            return self.user_reduction(op, datatype);
        };
        let basic =
            Basic::from_code(datatype.0).map_or_else(|| self.fortran_kind(op, datatype), Ok)?;
        let operator = operator(op, basic)?;
        if !self.rank.host.rounds_to_nearest() && operator.rounds() {
            self.note_rounding(op);
        }
        Ok(Reduction::predefined(operator, op.name))
    }

    /// A real library would round as the program has asked, so the last bits may differ.
    #[cold]
    fn note_rounding(&self, op: &Predefined) {
        if !self.rank.was_told_of_rounding.replace(true) {
            let text = format!(
                "{} rounds to nearest here, though the rank has set another direction; an operation \
                 from MPI_Op_create follows it",
                op.name
            );
            self.rank.world().process().note(FindingKind::RoundingIgnored, text);
        }
    }

    /// The types of `MPI_Type_create_f90_real` and its like count as predefined.
    #[cold]
    fn fortran_kind(&self, op: &Predefined, datatype: Handle) -> Outcome<Basic> {
        match self.committed(datatype)?.basic() {
            Some(basic) if !self.type_object(datatype)?.is_derived() => Ok(basic),
            _ => Class::Op.fail(format!(
                "{} takes no derived datatype; count the predefined one, or use MPI_Op_create",
                op.name
            )),
        }
    }

    fn user_reduction(&self, op: Handle, handle: Handle) -> Outcome<Reduction<'static>> {
        let UserOperation { function, commutes } = *self.rank.operations.get(op)?;
        let host = self.rank.host.clone();
        // The function may read an `int` or a Fortran handle there, which is the low half of each.
        let function = Box::new(move |buffers: [(&mut [u8], isize); 2], mut count: usize| {
            let ([first, second], mut handle) = (buffers.map(Argument::within), handle);
            let arguments = [first, second, by_reference(&mut count), by_reference(&mut handle)];
            // SAFETY: it is not null, and `CallbackOp` passes two buffers of `count` of the type.
            unsafe { function.call(&*host, arguments) };
        });
        Ok(Reduction::callback(CallbackOp::new(self.committed(handle)?, commutes, function)))
    }
}

/// The arithmetic of `op` on values of `basic`.
#[inline]
pub(super) fn operator(op: &Predefined, basic: Basic) -> Outcome<Operator> {
    match op.on(basic) {
        Some(operator) => Ok(operator),
        None if op.is_only_for_rma() => {
            Class::Op.fail(format!("{} is only for one-sided calls", op.name))
        }
        None => Class::Op.fail(format!("{} is not defined on {}", op.name, basic.name())),
    }
}

entries! {
    fn MPI_Op_create(call, function: Callback, commutes: i32, result: Ptr<Handle>) {
        if function.value() == 0 {
            return Class::Arg.fail("the operation's function is NULL");
        }
        result.check()?;
        result.set(call.rank.operations.insert(call, UserOperation { function, commutes: commutes != 0 })?)
    }

    fn MPI_Op_free(call, op: Ptr<Handle>) {
        call.rank.operations.remove(op.get()?)?;
        op.set(Kind::Op.null())
    }

    fn MPI_Op_commutative(call, op: Handle, commutes: Ptr<i32>) {
        commutes.set(i32::from(match Predefined::from_code(op.0) {
            Some(op) => !op.is_only_for_rma(),
            None => call.rank.operations.get(op)?.commutes,
        }))
    }

    fn MPI_Reduce_local(call, operand: Address, result: Address, count: i64, of: Handle, op: Handle) {
        let (first, second) = (call.memory(operand, count, of)?, call.memory(result, count, of)?);
        if operand == result && first.size() > 0 {
            return Class::Buffer.fail("the two buffers are the same memory; copy one first");
        }
        call.inspect_copy(&first, &second)?;
        call.reduction(op, of)?.apply(&first, &second);
        Ok(())
    }
}
