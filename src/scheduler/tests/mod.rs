//! The policy's tests run on a virtual clock, in `simulation`. The shell's start from `fixture`.

#[cfg(not(loom))]
mod batching;
#[cfg(not(loom))]
mod deadlines;
mod fixture;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod pools;
#[cfg(not(loom))]
mod property;
#[cfg(not(loom))]
mod property_of_terms;
#[cfg(not(loom))]
mod reference;
#[cfg(not(loom))]
mod reference_streams;
#[cfg(not(loom))]
mod shares;
#[cfg(not(loom))]
mod simulation;
#[cfg(not(loom))]
mod streams;
#[cfg(not(loom))]
mod tenants;
