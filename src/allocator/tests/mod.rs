#[cfg(not(loom))]
mod containers;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod policy;
#[cfg(not(loom))]
mod simulation;
