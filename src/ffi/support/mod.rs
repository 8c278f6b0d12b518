//! What every exported function is made of. Nothing here appears in the header.

mod arguments;
mod callback;
mod context;
mod guard;
mod handle;
mod sized;

pub use arguments::{array, boolean, optional_text, output, required, text, write_optional};
pub use callback::{call_host, host_error};
pub use context::HostContext;
pub use guard::{guard, guard_or, guard_unshared, inline_error, last_error, status_code};
pub use handle::{Handle, as_raw, borrow, borrow_unshared, create, destroy, into_raw, take};
pub use sized::{SizedStruct, read, read_array, write};
