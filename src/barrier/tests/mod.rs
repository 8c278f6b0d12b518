#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod property;
#[cfg(not(loom))]
mod simulation;
#[cfg(not(loom))]
mod time;
