#[cfg(not(loom))]
mod fair_share;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod sorted_list;
#[cfg(not(loom))]
mod waits;
