//! How much of each queue limit the tenants take, and who gives way when one is reached.
//!
//! There is a table for the whole model, at level 0, and one for each level. A limit may be on
//! payloads and on cost, so a tenant's load is the larger of the two fractions that it takes.

use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links, linked_by};
use crate::common::tenants::{TenantId, Tenants};
use crate::error::Result;
use crate::scheduler::options::QueueLimit;

/// The load of a tenant that takes a whole limit.
const WHOLE: u64 = 1 << 60;

/// What a payload has in one table.
#[derive(Default)]
pub struct Member {
    tenant: Option<TenantId>,
    links: Links,
}

linked_by!(ByArrival for Member: links);

/// What one tenant has waiting.
#[derive(Default)]
struct Usage {
    payloads: LinkedList<Member, ByArrival>,
    count: u64,
    cost: u64,
}

#[derive(Default)]
struct Table {
    tenants: Tenants<Usage>,
    /// The load of one payload, and of one unit of cost. Each is 0 if there is no such limit.
    per_payload: u64,
    per_cost: u64,
}

/// The tenant that has most of a limit, as a smaller one sees it.
#[derive(Clone, Copy)]
pub struct Rival {
    pub tenant: u64,
    /// The cost of what it has waiting, and how many payloads it would give way to.
    pub cost: u64,
    pub places: u64,
}

pub struct Quotas {
    tables: Vec<Table>,
    /// These lie beside the entries. The first is for the model's table, the second for the levels'.
    pub members: [Arena<Member>; 2],
}

impl Quotas {
    pub fn new(limits: impl ExactSizeIterator<Item = QueueLimit>) -> Result<Self> {
        let mut tables = Vec::new();
        tables.try_reserve_exact(limits.len())?;
        tables.extend(limits.map(|limit| Table::default().with_limit(limit)));
        Ok(Self { tables, members: Default::default() })
    }

    pub fn weight(&self, tenant: u64) -> u32 {
        self.tables[0].tenants.weight(tenant)
    }

    pub fn set_weight(&mut self, tenant: u64, weight: u32) -> Result<()> {
        self.tables[0].tenants.set_weight(tenant, weight)?;
        self.tables[1..].iter_mut().for_each(|table| table.tenants.reweigh(tenant, weight.max(1)));
        Ok(())
    }

    pub fn set_limit(&mut self, level: u16, limit: QueueLimit) {
        let table = &mut self.tables[usize::from(level)];
        *table = std::mem::take(table).with_limit(limit);
        table.tenants.ids().for_each(|id| table.update(id));
    }

    /// How many tenants have payloads that count against the limits.
    pub fn tenant_count(&self) -> usize {
        self.tables[0].tenants.len()
    }

    /// Without memory for its tenant, a payload counts for none.
    pub fn add(&mut self, slot: Slot, level: u16, cost: u64, tenant: u64) {
        let weight = self.weight(tenant);
        for (members, level) in self.members.iter_mut().zip([0, level]) {
            let table = &mut self.tables[usize::from(level)];
            members[slot].tenant = table.tenants.join_with_weight(tenant, weight).ok();
            let Some(id) = members[slot].tenant else { continue };
            let usage = &mut table.tenants[id];
            usage.payloads.push(members, slot);
            (usage.count, usage.cost) = (usage.count + 1, usage.cost + cost);
            table.update(id);
        }
    }

    /// This does nothing for a payload that was not added.
    pub fn remove(&mut self, slot: Slot, level: u16, cost: u64) {
        for (members, level) in self.members.iter_mut().zip([0, level]) {
            let Some(id) = members[slot].tenant.take() else { continue };
            let table = &mut self.tables[usize::from(level)];
            let usage = &mut table.tenants[id];
            usage.payloads.remove(members, slot);
            (usage.count, usage.cost) = (usage.count - 1, usage.cost - cost);
            table.update(id);
            table.tenants.leave(id);
        }
    }

    /// Who gives way to a tenant's payloads of this cost, once `earlier` of them have found room.
    pub fn rival(&self, level: u16, tenant: u64, cost: u64, earlier: u64) -> Option<Rival> {
        let table @ Table { tenants, .. } = &self.tables[usize::from(level)];
        let (own, size) =
            (tenants.find(tenant).map_or(0, |it| tenants.waiting(it)), table.load(1, cost));
        let own = own.saturating_add(size.saturating_mul(earlier));
        let (id, places) = tenants.places_to_take(own, self.weight(tenant), size)?;
        Some(Rival { tenant: tenants.key(id), cost: tenants[id].cost, places })
    }

    pub fn newest(&self, level: u16, tenant: u64) -> Option<Slot> {
        let tenants = &self.tables[usize::from(level)].tenants;
        tenants[tenants.find(tenant)?].payloads.last()
    }

    /// What a tenant has waiting on a level, and its fraction of the weights there.
    pub fn cost_and_share(&self, level: u16, tenant: u64) -> (u64, f64) {
        let (tenants, weight) = (&self.tables[usize::from(level)].tenants, self.weight(tenant));
        let (cost, total) = match tenants.find(tenant) {
            Some(id) => (tenants[id].cost, tenants.total_weight()),
            None => (0, tenants.total_weight() + u64::from(weight)),
        };
        (cost, f64::from(weight) / total as f64)
    }
}

impl Table {
    fn with_limit(self, limit: QueueLimit) -> Self {
        Self { per_payload: WHOLE / limit.size, per_cost: WHOLE / limit.cost, ..self }
    }

    fn load(&self, count: u64, cost: u64) -> u64 {
        count.saturating_mul(self.per_payload).max(cost.saturating_mul(self.per_cost))
    }

    fn update(&mut self, id: TenantId) {
        let Usage { count, cost, .. } = self.tenants[id];
        self.tenants.set_waiting(id, self.load(count, cost));
    }
}
