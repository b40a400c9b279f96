//! Memory that ended requests leave for the next, so that a loop of non-blocking calls allocates
//! nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Request;

/// Enough for the sends and the receives of a halo with its edges and corners.
const MOST: usize = 52;

/// Requests, each with its position in a call's array.
pub(super) type Listed = Vec<(usize, Rc<Request>)>;

#[derive(Default)]
pub(in crate::abi) struct SpareRequests {
    /// Each is inactive, and has no other owner.
    requests: RefCell<Vec<Rc<Request>>>,
    /// It is empty.
    list: Cell<Listed>,
}

impl SpareRequests {
    #[inline(always)]
    pub(super) fn share(&self, request: Request) -> Rc<Request> {
        let Some(mut spare) = self.requests.borrow_mut().pop() else { return Rc::new(request) };
        *Rc::get_mut(&mut spare).expect("a spare has no other owner") = request;
        spare
    }

    /// An empty list with room for `length`.
    #[inline]
    pub(super) fn list(&self, length: usize) -> Listed {
        let mut list = self.list.take();
        list.reserve(length);
        list
    }

    /// Keeps a list that a call has finished with, and those of its requests that have ended.
    pub(super) fn keep(&self, mut list: Listed) {
        let mut spares = self.requests.borrow_mut();
        while let Some((_, mut request)) = list.pop() {
            if let Some(ended) = Rc::get_mut(&mut request)
                && !ended.is_active()
                && spares.len() < MOST
            {
                // A communicator that the program has freed ends with its last request.
                (ended.comm, ended.starter) = (None, None);
                spares.push(request);
            }
        }
        if list.capacity() <= 2 * MOST {
            self.list.set(list);
        }
    }
}
