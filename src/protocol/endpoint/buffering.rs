//! A rank's accounts in the [`BufferLedger`]s, which decide whether its short sends are buffered, and
//! whether its RMA operations may pile up.

use std::sync::Arc;

use super::Endpoint;
use crate::error::Result;
use crate::protocol::frame::Message;
use crate::protocol::{BufferLedger, Header};

/// What holds memory. Each has a ledger of its own, so that RMA never makes a send wait.
#[derive(Clone, Copy)]
enum Held {
    Messages,
    Rma,
}

pub(super) struct Account {
    /// What the rank has taken since its last entry, less what it has released.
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
    /// The ledgers are in the order of [`Held`].
    pub(crate) fn with_ledgers(self, ledgers: [Arc<BufferLedger>; 2]) -> Self {
        let open = |ledger: Arc<BufferLedger>| {
            let (least, most) = (-ledger.margin(), ledger.margin());
            Account { balance: 0, least, most, ledger: Some(ledger) }
        };
        Self { accounts: ledgers.map(open), ..self }
    }

    /// The host memory that data may take while it waits for a rank.
    pub(crate) fn buffer_limit(&self) -> usize {
        self.accounts[Held::Messages as usize]
            .ledger
            .as_ref()
            .map_or(usize::MAX, |ledger| ledger.limit())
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
        let account = &mut self.accounts[Held::Messages as usize];
        account.balance += weight(header);
        if account.balance <= account.most {
            return Ok(true);
        }
        self.ask_ledger(Held::Messages, "send", weight(header))
    }

    /// Accounts for an eager message that the rank has received.
    #[inline]
    pub(super) fn unbuffer(&mut self, header: &Header) {
        self.release(Held::Messages, weight(header));
    }

    /// Accounts for the data of an RMA operation that starts. Says whether the run is within its limit.
    pub(crate) fn buffer_rma(&mut self, call: &'static str, bytes: usize) -> Result<bool> {
        let account = &mut self.accounts[Held::Rma as usize];
        account.balance += bytes as isize;
        if account.balance <= account.most { Ok(true) } else { self.ask_ledger(Held::Rma, call, 0) }
    }

    /// Accounts for RMA operations that have been flushed.
    pub(crate) fn unbuffer_rma(&mut self, bytes: usize) {
        self.release(Held::Rma, bytes as isize);
    }

    #[inline]
    fn release(&mut self, held: Held, bytes: isize) {
        let account = &mut self.accounts[held as usize];
        account.balance -= bytes;
        if account.balance < account.least {
            self.enter_balance(held);
        }
    }

    /// Whether the run is within its limit. If not, `optional` bytes of the balance are not taken after all.
    #[cold]
    fn ask_ledger(&mut self, held: Held, call: &'static str, optional: isize) -> Result<bool> {
        self.act();
        self.catch_up(call)?;
        let now = self.clock();
        let Account { balance, most, ledger, .. } = &mut self.accounts[held as usize];
        let Some(ledger) = ledger else { return Ok(true) };
        let fits = optional as usize <= ledger.limit() && !ledger.is_over_limit(now);
        *most = if fits { ledger.margin() } else { isize::MIN };
        *balance -= if fits { 0 } else { optional };
        self.enter_balance(held);
        Ok(fits)
    }

    #[cold]
    fn enter_balance(&mut self, held: Held) {
        let at = self.clock().max(self.earliest_start);
        let account = &mut self.accounts[held as usize];
        let change = std::mem::take(&mut account.balance);
        if let Some(ledger) = account.ledger.as_ref().filter(|_| change != 0) {
            ledger.enter(at, change);
        }
    }
}
