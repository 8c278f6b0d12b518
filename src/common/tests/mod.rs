#[cfg(not(loom))]
mod fair_share;
#[cfg(not(loom))]
mod learned_cost;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod sorted_list;
#[cfg(not(loom))]
mod tenants;
#[cfg(not(loom))]
mod waits;
