//! Tenants share a model by their weights. Payloads that name none are tenant 0's.
//!
//! | File | Decides |
//! |---|---|
//! | `turns` | in which order the tenants' payloads run, within a level |
//! | `quotas` | who gives way when the queue is full |

mod quotas;
mod turns;

pub use quotas::Quotas;
pub use turns::Turns;

use crate::error::Result;

pub struct Tenancy {
    /// This keeps the weights too.
    pub quotas: Quotas,
    pub turns: Turns,
}

impl Tenancy {
    /// Makes room for the payloads in so many slots.
    pub fn cover(&mut self, slots: usize) -> Result<()> {
        self.quotas.members.iter_mut().try_for_each(|members| members.cover(slots))?;
        self.turns.members.cover(slots)
    }
}
