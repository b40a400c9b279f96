//! A rank's account in the [`BufferLedger`], which decides whether its short sends are buffered.

use std::sync::Arc;

use super::Endpoint;
use crate::error::Result;
use crate::protocol::frame::Message;
use crate::protocol::{BufferLedger, Header};

pub(super) struct Account {
    /// What the rank has sent eagerly since its last entry, less what it has received so.
    balance: isize,
    /// The balances at which it needs no ledger. While the run is over its limit, there is none.
    least: isize,
    most: isize,
    /// Absent on a real MPI.
    ledger: Option<Arc<BufferLedger>>,
}

impl Default for Account {
    fn default() -> Self {
        Self { balance: 0, least: isize::MIN, most: isize::MAX, ledger: None }
    }
}

/// The host memory that an eager message holds.
#[inline]
fn weight(header: &Header) -> isize {
    (Message::RECORDS + header.length) as isize
}

impl Endpoint {
    pub(crate) fn with_ledger(self, ledger: Arc<BufferLedger>) -> Self {
        let (least, most) = (-ledger.margin(), ledger.margin());
        Self { account: Account { balance: 0, least, most, ledger: Some(ledger) }, ..self }
    }

    /// The host memory that data may take while it waits for a rank.
    pub(crate) fn buffer_limit(&self) -> usize {
        self.account.ledger.as_ref().map_or(usize::MAX, |ledger| ledger.limit())
    }

    /// The rank begins or ends a wait that only the limit has caused. A deadlock then names that.
    pub(crate) fn set_throttled(&mut self, begins: bool) {
        let waits = &mut self.state().throttled_waits;
        *waits = if begins { *waits + 1 } else { *waits - 1 };
    }

    /// Accounts for a message that is short enough to be eager, if it may be. Says whether it may.
    #[inline]
    pub(super) fn buffer(&mut self, header: &Header) -> Result<bool> {
        // Nobody receives a recall, and it is taken as soon as it comes.
        if header.is_cancelled() {
            return Ok(true);
        }
        self.account.balance += weight(header);
        if self.account.balance <= self.account.most {
            Ok(true)
        } else {
            self.ask_ledger("send", weight(header))
        }
    }

    /// Accounts for the data of an RMA operation, which it holds until [`Self::unbuffer_bytes`]. Says
    /// whether the run is within its limit.
    pub(crate) fn buffer_rma(&mut self, call: &'static str, bytes: usize) -> Result<bool> {
        self.account.balance += bytes as isize;
        if self.account.balance <= self.account.most { Ok(true) } else { self.ask_ledger(call, 0) }
    }

    #[inline]
    pub(crate) fn unbuffer_bytes(&mut self, bytes: usize) {
        self.account.balance -= bytes as isize;
        if self.account.balance < self.account.least {
            self.enter_balance();
        }
    }

    /// Accounts for an eager message that the rank has received.
    #[inline]
    pub(super) fn unbuffer(&mut self, header: &Header) {
        self.unbuffer_bytes(weight(header) as usize);
    }

    /// Whether the run is within its limit. If not, `optional` bytes of the balance are not taken after all.
    #[cold]
    fn ask_ledger(&mut self, call: &'static str, optional: isize) -> Result<bool> {
        self.act();
        self.catch_up(call)?;
        let (now, Account { balance, most, ledger, .. }) = (self.clock(), &mut self.account);
        let Some(ledger) = ledger else { return Ok(true) };
        let fits = optional as usize <= ledger.limit() && !ledger.is_over_limit(now);
        *most = if fits { ledger.margin() } else { isize::MIN };
        *balance -= if fits { 0 } else { optional };
        self.enter_balance();
        Ok(fits)
    }

    #[cold]
    fn enter_balance(&mut self) {
        let at = self.clock().max(self.earliest_start);
        let change = std::mem::take(&mut self.account.balance);
        if let Some(ledger) = self.account.ledger.as_ref().filter(|_| change != 0) {
            ledger.enter(at, change);
        }
    }
}
