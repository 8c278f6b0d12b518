use std::sync::atomic::Ordering::Relaxed;

use crate::sync::Instant;
use crate::sync::spin::{Record, Spinner};

#[test]
fn failing_stage_is_seldom_tried_until_it_succeeds() {
    let record = Record::default();
    let tries = (0..100_000).filter(|_| record.is_worth_trying(true) && !record.note(false));
    assert!((400..1600).contains(&tries.count()));
    assert!((0..10_000).all(|_| !record.is_worth_trying(false)));
    record.note(true);
    assert!((0..1000).all(|_| record.is_worth_trying(false)));
}

#[test]
fn only_repeated_lost_slices_ban_yielding() {
    const MS: u64 = 1_000_000;
    let spinner = Spinner::default();
    let ban_after_losing = |from: u64| {
        spinner.note_lost_slice(Instant(from * MS), Instant((from + 3) * MS));
        spinner.ban_ns.load(Relaxed) / MS
    };
    let bans = [100, 101, 200, 203, 218, 269, 464, 2000].map(ban_after_losing);
    assert_eq!(bans, [0, 0, 0, 12, 48, 192, 500, 0]);
}
