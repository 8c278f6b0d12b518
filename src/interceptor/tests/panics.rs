//! What a bug on a worker does. The run must end with a status, and nobody may be left waiting.

use super::host::{Handler, create, data, post, start};
use crate::common::CloseMode;
use crate::error::Status;
use crate::sync::{Timeout, arm_fail_point};

fn check_that_nobody_is_stranded(handler: Handler) {
    for threads in [0, 1] {
        let (carrier, count) = create(threads, 2, handler);
        start(&carrier).unwrap();
        std::thread::scope(|scope| {
            let poster =
                scope.spawn(|| std::iter::repeat_with(|| post(&carrier, 0)).find_map(Result::err));
            let failure = carrier.wait(Timeout::FOREVER).unwrap().unwrap_err();
            assert_eq!(failure.error.status, Status::InternalError);
            assert_eq!(poster.join().unwrap().unwrap().status, Status::Closed);
        });
        count.await_at_least(1);
        assert_eq!(start(&carrier).unwrap_err().status, Status::InternalError);
        assert_eq!(carrier.stats().all.messages, 0);
        carrier.destroy();
    }
}

#[test]
fn panic_in_a_turn_strands_nobody() {
    check_that_nobody_is_stranded(|context, _, count| {
        count.add_one();
        arm_fail_point("turn");
        let _ = context.send(1, &mut data());
    });
}

#[test]
fn panic_while_a_run_ends_strands_nobody() {
    check_that_nobody_is_stranded(|context, _, count| {
        count.add_one();
        arm_fail_point("wrap up");
        context.stop(CloseMode::Drain);
    });
}
