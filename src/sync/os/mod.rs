//! What Weir asks of the operating system. Each system has a file with the same functions, and no
//! code outside this folder knows which one is in use.

mod linux;
mod unix;

pub use linux::*;
pub use unix::*;
