#[cfg(not(loom))]
mod flow;
mod host;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod panics;
#[cfg(not(loom))]
mod queues;
