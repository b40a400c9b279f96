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
        if self.account.balance <= self.account.most { Ok(true) } else { self.ask_ledger(header) }
    }

    /// Accounts for an eager message that the rank has received.
    #[inline]
    pub(super) fn unbuffer(&mut self, header: &Header) {
        self.account.balance -= weight(header);
        if self.account.balance < self.account.least {
            self.enter_balance();
        }
    }

    #[cold]
    fn ask_ledger(&mut self, header: &Header) -> Result<bool> {
        self.act();
        self.catch_up("send")?;
        let (now, Account { balance, most, ledger, .. }) = (self.clock(), &mut self.account);
        let Some(ledger) = ledger else { return Ok(true) };
        let fits = weight(header) as usize <= ledger.limit() && !ledger.is_over_limit(now);
        *most = if fits { ledger.margin() } else { isize::MIN };
        *balance -= if fits { 0 } else { weight(header) };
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
