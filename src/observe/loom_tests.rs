//! Every interleaving of an attendant's thread with those who ring it and end it.

use super::attendant::Attendant;
use crate::sync::{Arc, Instant, Mutex};

#[test]
fn attendant_ends_and_its_last_round_sees_all_that_came_before() {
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
        let attendant = Attendant::start("test", Box::new(round)).unwrap();
        loom::thread::yield_now();
        lines.lock().0 += 1;
        drop(attendant);
        assert_eq!(*lines.lock(), (0, 1));
    });
}
