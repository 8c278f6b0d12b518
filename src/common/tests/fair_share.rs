use crate::common::fair_share::{FairQueue, Stride};

/// Serves `turns` turns of one unit each, and returns the rivals' names in the order of service.
fn serve(queue: &mut FairQueue<(char, Stride)>, turns: usize) -> String {
    let mut turn = || {
        let id = queue.first().unwrap();
        queue.charge(id, 1, queue[id].1);
        queue[id].0
    };
    (0..turns).map(|_| turn()).collect()
}

fn join(queue: &mut FairQueue<(char, Stride)>, name: char, stride: Stride) {
    let id = queue.insert((name, stride)).unwrap();
    queue.activate(id);
}

#[test]
fn weights_multiply_a_share_and_priorities_divide_it() {
    for (stride, share) in [(Stride::of_weight as fn(_) -> _, 300), (Stride::of_priority, 100)] {
        let mut queue = FairQueue::default();
        join(&mut queue, 'a', stride(3));
        join(&mut queue, 'b', stride(1));
        assert!(serve(&mut queue, 400).matches('a').count().abs_diff(share) <= 1);
    }
}

#[test]
fn idle_rival_saves_no_credit() {
    let mut queue = FairQueue::default();
    let idle = queue.insert(('b', Stride::of_weight(1))).unwrap();
    join(&mut queue, 'a', Stride::of_weight(1));
    serve(&mut queue, 1000);
    queue.activate(idle);
    assert_eq!(serve(&mut queue, 6), "bababa");
}
