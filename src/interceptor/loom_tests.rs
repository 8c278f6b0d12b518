//! Interleavings of a real carrier. Loom reports a lost wake-up as a deadlock.

use std::ffi::CStr;

use loom::thread;

use super::*;
use crate::error::{Result, Status};
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{Arc, Event, Instant, Timeout};

/// How many data messages have been handled.
#[derive(Default)]
struct Count {
    handled: AtomicU32,
    changed: Event,
}

impl Count {
    fn await_at_least(&self, count: u32) {
        self.changed.wait_until(Instant::NEVER, || self.handled.load(SeqCst) >= count);
    }
}

struct Counting;

impl Body for () {
    fn from_text(_: String) {}
    fn bytes(&self) -> &[u8] {
        &[]
    }
    fn share(&mut self) {}
}

impl Host for Counting {
    type Body = ();
    type Type = Arc<Count>;
    type Actor = Arc<Count>;
    type Task = ();
    type Observer = ();
    type Wire = ();

    fn create(count: Arc<Arc<Count>>, _: &Node<Self>) -> Result<Arc<Count>> {
        Ok((*count).clone())
    }

    fn handle(
        count: &mut Arc<Count>,
        _: &mut Context<Self>,
        message: &mut Message<()>,
    ) -> Result<()> {
        if message.kind == Kind::DATA {
            count.handled.fetch_add(1, SeqCst);
            count.changed.notify_all();
        }
        Ok(())
    }

    fn has_fire((): &()) -> bool {
        false
    }
    fn fire((): &(), _: &mut Firing<Self>) -> Result<()> {
        Ok(())
    }
    fn release_scope((): &(), _: i64, _: usize) {}
    fn run_ended((): &(), _: &Outcome) {}
    fn transmit((): &(), _: u32, _: Header, (): &mut ()) -> Result<()> {
        Err(Status::Closed.into())
    }
}

/// Explores `scenario` on a running carrier with one interceptor, whose mailbox holds one message.
fn explore(threads: u32, scenario: fn(&Arc<Carrier<Counting>>, &Count)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let (count, registry, graph) = (Arc::default(), Registry::default(), Graph::default());
        registry.add("count", Arc::clone(&count)).unwrap();
        let node = Node {
            id: 0,
            rank: 0,
            type_name: Box::<CStr>::from(c"count"),
            name: None,
            firings: 0,
            periods: Periods::EVERY_STEP,
            thread: None,
            device: 0,
            mailbox_capacity: 1,
            serves: false,
            awaits_posts: false,
            task: (),
        };
        graph.add_node(node).unwrap();
        let options =
            CarrierOptions { threads, registry: &registry, transport: None, root_scope: 0 };
        let carrier = Arc::new(Carrier::<Counting>::new(&graph, options).unwrap());
        let run = RunOptions {
            micro_batches: 0,
            mini_batch_scope: 0,
            micro_batch_scopes: Vec::new(),
            releases_scopes: false,
            observer: (),
        };
        carrier.start(run).unwrap();
        scenario(&carrier, &count);
        carrier.destroy();
    });
}

fn post(carrier: &Carrier<Counting>) -> Result<()> {
    carrier.post(0, &mut Message::new(NO_ID, Kind::DATA, 0, ()), Timeout::FOREVER)
}

/// The thread is finishing with *start*, or with the first post, as the next one comes. The second
/// post may also have to wait for room.
#[test]
fn post_against_a_mailbox_going_idle() {
    explore(1, |carrier, count| {
        post(carrier).unwrap();
        post(carrier).unwrap();
        count.await_at_least(2);
    });
}

#[test]
fn post_against_a_polling_host_going_idle() {
    explore(0, |carrier, count| {
        let posting = carrier.clone();
        let poster = thread::spawn(move || post(&posting).unwrap());
        while count.handled.load(SeqCst) == 0 {
            carrier.poll(Timeout::FOREVER).unwrap();
        }
        poster.join().unwrap();
    });
}

#[test]
fn drain_handles_exactly_the_posts_that_it_accepted() {
    explore(0, |carrier, count| {
        let posting = carrier.clone();
        let poster = thread::spawn(move || post(&posting).is_ok());
        carrier.poll(Timeout::NO_WAIT).unwrap();
        carrier.stop(crate::close_mode::CloseMode::Drain);
        assert_eq!(carrier.wait(Timeout::FOREVER), Ok(Ok(())));
        let handled = count.handled.load(SeqCst);
        assert_eq!(handled, u32::from(poster.join().unwrap()));
    });
}
