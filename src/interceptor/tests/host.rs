//! A host for the Rust tests, whose interceptors all run one function.

use std::ffi::CStr;

use crate::error::{Result, Status};
use crate::interceptor::*;
use crate::sync::Timeout;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{Arc, Event, Instant};

pub struct TestHost;

/// It gets the messages that are not *start*.
pub type Handler = fn(&mut Context<TestHost>, &Message<()>, &Count);

/// Something that handlers count, and that a thread can wait for.
#[derive(Default)]
pub struct Count {
    value: AtomicU32,
    changed: Event,
}

impl Count {
    pub fn add_one(&self) {
        self.value.fetch_add(1, SeqCst);
        self.changed.notify_all();
    }

    pub fn get(&self) -> u32 {
        self.value.load(SeqCst)
    }

    pub fn await_at_least(&self, count: u32) {
        self.changed.wait_until(Instant::NEVER, || self.get() >= count);
    }
}

impl Body for () {
    fn from_text(_: String) {}
    fn bytes(&self) -> &[u8] {
        &[]
    }
    fn share(&mut self) {}
}

impl Host for TestHost {
    type Body = ();
    type Type = (Handler, Arc<Count>);
    type Instance = Arc<Self::Type>;
    type Task = ();
    type Observer = ();
    type EventLoop = ();
    type Wire = ();

    fn create(of_type: Arc<Self::Type>, _: &Node<()>) -> Result<Self::Instance> {
        Ok(of_type)
    }

    fn on_ready((): &()) {}
    fn release_scope((): &(), _: i64, _: usize) {}
    fn run_failed((): &(), _: &Failure) {}
    fn run_ended((): &(), _: &Outcome) {}
    fn transmit((): &(), _: u32, _: Header, (): &mut ()) -> Result<()> {
        Err(Status::Closed.into())
    }
    fn can_receive((): &()) -> bool {
        false
    }
    fn receive((): &()) -> Result<Option<(Header, ())>> {
        Ok(None)
    }
}

impl Handlers for TestHost {
    fn handle(context: &mut Context<Self>, message: &mut Message<()>) -> Result<()> {
        let (handler, count) = &*context.instance().unwrap().clone();
        if message.kind != Kind::START {
            handler(context, message, count);
        }
        Ok(())
    }

    fn fire((): &(), _: &mut Firing<Self>) -> Result<()> {
        Ok(())
    }
}

/// A carrier of the interceptors 0 to `nodes` - 1, each with room for one message.
pub fn create(threads: u32, nodes: Id, handler: Handler) -> (Carrier<TestHost>, Arc<Count>) {
    let (count, registry, graph) = (Arc::<Count>::default(), Registry::default(), Graph::default());
    registry.add("test", (handler, count.clone())).unwrap();
    for id in 0..nodes {
        let node = Node {
            id,
            rank: 0,
            type_name: Box::<CStr>::from(c"test"),
            name: None,
            firings: 0,
            periods: Periods::EVERY_STEP,
            thread: None,
            device: 0,
            mailbox_capacity: 1,
            serves: false,
            awaits_posts: false,
            has_fire: false,
            task: (),
        };
        graph.add_node(node).unwrap();
    }
    let (name, transport, event_loop) = (None, None, None);
    let options =
        CarrierOptions { name, threads, registry: &registry, transport, root_scope: 0, event_loop };
    (Carrier::new(&graph, options).unwrap(), count)
}

pub fn start(carrier: &Carrier<TestHost>) -> Result<()> {
    carrier.start(RunOptions {
        micro_batches: 0,
        mini_batch_scope: 0,
        micro_batch_scopes: Vec::new(),
        releases_scopes: false,
        observer: (),
    })
}

pub fn data() -> Message<()> {
    Message::new(NO_ID, Kind::DATA, 0, ())
}

pub fn post(carrier: &Carrier<TestHost>, to: Id) -> Result<()> {
    carrier.post(carrier.destination(to, &data())?, &mut data(), Timeout::FOREVER)
}
