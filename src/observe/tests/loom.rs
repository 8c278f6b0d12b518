//! Every interleaving of a callback thread with those who ring it and end it.

use crate::observe::callback_thread::CallbackThread;
use crate::sync::{Arc, Instant, Mutex};

#[test]
fn callback_thread_ends_and_its_last_round_sees_all_that_came_before() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        // Lines that wait, and lines delivered.
        let lines = Arc::new(Mutex::new((0, 0)));
        let own = lines.clone();
        let round = move |_| {
            let mut lines = own.lock();
            lines.1 += std::mem::take(&mut lines.0);
            Instant::NEVER
        };
        let thread = CallbackThread::start("test", Box::new(round)).unwrap();
        loom::thread::yield_now();
        lines.lock().0 += 1;
        drop(thread);
        assert_eq!(*lines.lock(), (0, 1));
    });
}
