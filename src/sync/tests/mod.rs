#[cfg(not(loom))]
mod futex;
#[cfg(loom)]
mod loom;
#[cfg(not(loom))]
mod spin;
#[cfg(all(target_os = "linux", not(loom)))]
mod threads;
#[cfg(not(loom))]
mod timer;
