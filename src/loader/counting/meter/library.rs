//! Billing a call of a library function, where its thunk has trapped.

#![allow(unsafe_code, reason = "reading the arguments of a call")]

use std::ptr::with_exposed_provenance as pointer;

use super::Meter;
use crate::loader::counting::code::R11;
use crate::loader::counting::polling::Polling;
use crate::loader::counting::thunks::COPY_INSTRUCTIONS;
use crate::loader::counting::trap::{Frame, Local, Reason};
use crate::loader::prices::{Price, Range, Usage};

impl Meter<'_> {
    /// A thunk has trapped.
    pub(super) fn at_call(&mut self, local: &mut Local, frame: &Frame) {
        let Some(callee) = self.counting.thunks.callee(local.import) else { return };
        // SAFETY: the call's return address is on top of the stack.
        let caller = unsafe { *pointer::<usize>(frame.stack()) };
        let caller = if self.counting.tracer.contains(caller) { local.returning } else { caller };
        let site = self.bill.site_at(caller.wrapping_sub(local.base));
        if frame.reason() == Reason::Library {
            let parts = self.counts.read_library(local.library);
            let cycles = self.count_library(parts);
            self.bill.add(cycles, 0.0, site, Some(callee.name));
            self.counts.wind_library(local, self.rates.units);
            self.last_call = Some((site, callee.name));
            return;
        }
        // SAFETY: the price of a function asks only for arguments that the function has.
        let argument = |index| unsafe { frame.argument(index) };
        let usage = match callee.price {
            Some(Price::Bytes { length, reads, writes }) => {
                let bytes = argument(length);
                // A copy that is larger than the caches writes past them, without reading first.
                let is_cached = self.memory.core.caches.iter().any(|it| bytes as u64 <= it.bytes);
                let range = |(index, is_written): (Option<usize>, bool)| match index.map(argument) {
                    Some(address) => Range { address, bytes, span: bytes, is_written },
                    None => Range::default(),
                };
                let ranges = [(reads, false), (writes, is_cached), (None, false)].map(range);
                Usage {
                    instructions: COPY_INSTRUCTIONS,
                    flops: 0.0,
                    efficiency: 1.0,
                    ranges,
                    is_empty: false,
                }
            }
            // SAFETY: the program is about to make this call.
            Some(Price::Routine { usage, .. }) => unsafe { usage.usage(&argument) },
            _ => return,
        };
        if usage.is_empty && self.polling.as_ref().is_some_and(Polling::allows_empty_calls) {
            // The thunk has kept the number of the library call before this one.
            local.import = frame.registers[usize::from(R11)];
        }
        let (cycles, ideal) = self.price(&usage);
        self.bill.add(cycles, 1.0 - ideal / cycles, site, Some(callee.name));
        self.work += cycles as u64;
        self.memory.bill_allocation(&mut self.bill, site);
    }

    /// The cycles of a library call, and those that it would take with all its data in L1. Its
    /// arithmetic overlaps with its traffic.
    fn price(&mut self, usage: &Usage) -> (f64, f64) {
        let (mut traffic, mut near) = (0.0, 0.0);
        for range in usage.ranges.iter().filter(|range| range.bytes > 0) {
            let [cycles, from_l1] = self.memory.sweep(range, self.rates.units);
            traffic += if range.is_written { 2.0 * cycles - from_l1 } else { cycles };
            near += from_l1;
        }
        let core = &self.memory.core;
        let arithmetic = usage.flops / (core.flops * core.library.blas * usage.efficiency);
        let fixed = usage.instructions.max(1.0) * self.plain_cycles;
        (fixed + arithmetic.max(traffic), fixed + arithmetic.max(near.min(traffic)))
    }
}
