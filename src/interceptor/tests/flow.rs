//! Random acyclic graphs of flows, whose messages and bodies take random times.

use std::collections::VecDeque;

use crate::interceptor::graph::{BuiltIn, UNLIMITED};
use crate::interceptor::policy::flow::Flow;
use crate::interceptor::policy::step::Step;
use crate::interceptor::{Edge, Id, Kind, Message, Periods, Role};

struct Stage {
    flow: Flow<()>,
    mailbox: VecDeque<Message<()>>,
    under_way: VecDeque<Step<()>>,
    fired: u64,
}

fn random_graph(random: &mut fastrand::Rng) -> (Vec<Stage>, Vec<Edge>) {
    let count = random.i64(2..12);
    let pairs = (0..count).flat_map(|to| (0..to).map(move |from| (from, to)));
    let edge = |(from, to)| {
        let buffer = random.u32(1..5);
        (random.u8(0..3) == 0).then_some(Edge { from, to, buffer, role: Role::Plain })
    };
    let edges: Vec<Edge> = pairs.filter_map(edge).collect();
    let micro_batches = random.u64(1..40);
    let stage = |id: Id| {
        let touching: Vec<Edge> =
            edges.iter().copied().filter(|edge| edge.from == id || edge.to == id).collect();
        let mut periods = Periods::EVERY_STEP;
        if random.u8(0..6) == 0 {
            periods.send_down_per_steps = random.u32(1..4);
            periods.reply_up_per_steps = random.u32(1..4);
        }
        let mut flow = Flow::new(id, (BuiltIn::Amplifier, periods, false), &touching).unwrap();
        flow.start(if flow.is_origin() { micro_batches } else { UNLIMITED });
        Stage { flow, mailbox: VecDeque::new(), under_way: VecDeque::new(), fired: 0 }
    };
    ((0..count).map(stage).collect(), edges)
}

/// Runs a graph until nothing can move. Returns each node's firings, and whether it stalled.
fn run(graph_seed: u64, schedule_seed: u64) -> (Vec<u64>, bool) {
    let (mut stages, edges) = random_graph(&mut fastrand::Rng::with_seed(graph_seed));
    let (mut random, mut outbox) = (fastrand::Rng::with_seed(schedule_seed), Vec::new());
    let mut held = vec![0; edges.len()];
    let mut moves: Vec<_> = (0..stages.len()).flat_map(|id| [(id, 0), (id, 1), (id, 2)]).collect();
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        random.shuffle(&mut moves);
        for &(id, action) in &moves {
            let Stage { flow, mailbox, under_way, fired } = &mut stages[id];
            let mut step = Step::default();
            has_moved |= match action {
                0 => mailbox.pop_front().map(|it| flow.receive(it, &mut outbox).unwrap()),
                1 => flow.begin(&mut step, false).unwrap().then(|| under_way.push_back(step)),
                _ => under_way.pop_front().map(|mut step| {
                    *fired += 1;
                    flow.finish(&mut step, &mut outbox);
                }),
            }
            .is_some();
            for (to, message) in outbox.drain(..) {
                let is_item = message.kind == Kind::READY;
                let ends = if is_item { (message.source, to) } else { (to, message.source) };
                let index = edges.iter().position(|edge| (edge.from, edge.to) == ends).unwrap();
                held[index] = if is_item { held[index] + 1 } else { held[index] - 1 };
                assert!(held[index] <= edges[index].buffer, "seed {graph_seed}: {ends:?}");
                stages[to as usize].mailbox.push_back(message);
            }
        }
    }
    let stuck = |stage: &Stage| stage.flow.is_short_of_goal() || stage.flow.holds_work();
    let has_stalled = held.iter().any(|&items| items > 0);
    assert_eq!(stages.iter().any(stuck), has_stalled, "seed {graph_seed}");
    let mut unfinished = stages.iter().filter(|stage| stage.flow.is_short_of_goal());
    assert!(unfinished.all(|stage| !stage.flow.awaited().is_empty()), "seed {graph_seed}");
    (stages.iter().map(|stage| stage.fired).collect(), has_stalled)
}

#[test]
fn random_graphs_keep_their_buffers_and_end_alike_under_any_schedule() {
    let mut stalled = 0;
    for seed in 0..3000 {
        let outcome = run(seed, 1);
        assert_eq!(outcome, run(seed, 2), "seed {seed}");
        stalled += u32::from(outcome.1);
    }
    assert!((300..2700).contains(&stalled), "{stalled} stalled");
}
