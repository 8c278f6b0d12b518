#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod spin;
#[cfg(not(loom))]
mod threads;
#[cfg(not(loom))]
mod timer;
