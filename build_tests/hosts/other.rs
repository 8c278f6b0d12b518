//! Somebody else's Rust static library, which uses the heap, a thread and unwinding.

#[unsafe(no_mangle)]
pub extern "C" fn other_rust_works() -> bool {
    let thread = std::thread::spawn(|| std::panic::resume_unwind(Box::new(42)));
    let outcome: Result<(), _> = thread.join();
    outcome.is_err_and(|payload| payload.downcast_ref() == Some(&42))
}
