#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod output;
