#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod property;
