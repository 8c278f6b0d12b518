//! Everything that interceptors ask of their host. None of it is called under a lock, and only an
//! observer may be dropped under one.

use super::{Context, Firing, Header, Message, Node, Outcome};
use crate::error::Result;
use crate::sync::Arc;

/// What a message carries. Dropping it releases it; the default is empty.
pub trait Body: Default + Send + 'static {
    fn from_text(text: String) -> Self;
    fn bytes(&self) -> &[u8];
    /// Another owner of the same bytes, which are released when the last is dropped.
    fn share(&mut self) -> Self;
}

pub trait Host: Sized + 'static {
    type Body: Body;
    /// A registered type of interceptor, and one made from it.
    type Type: Send + Sync;
    type Actor: Send;
    /// What the host attaches to a node: its body, if it has one.
    type Task: Send + Sync;
    /// Whoever hears of a run's released scopes and of its end.
    type Observer: Send + Sync;
    /// Tells the host of a carrier without threads that there is work.
    type Doorbell: Send + Sync;
    /// What handlers need of the thread that they run on, looked up once for many calls.
    type Thread;
    /// The way to the other ranks.
    type Wire: Send + Sync;

    fn create(of_type: Arc<Self::Type>, node: &Node<Self>) -> Result<Self::Actor>;

    fn this_thread() -> Self::Thread;

    /// It takes the body, and leaves an empty one.
    fn handle(context: &mut Context<Self>, message: &mut Message<Self::Body>) -> Result<()>;

    fn has_fire(task: &Self::Task) -> bool;
    fn fire(task: &Self::Task, firing: &mut Firing<Self>) -> Result<()>;

    fn ring(doorbell: &Self::Doorbell);

    fn release_scope(observer: &Self::Observer, micro_batch: i64, scope: usize);
    fn run_ended(observer: &Self::Observer, outcome: &Outcome);

    /// Queues a packet without blocking. It takes the body only if it succeeds.
    fn transmit(wire: &Self::Wire, rank: u32, header: Header, body: &mut Self::Body) -> Result<()>;

    fn can_receive(wire: &Self::Wire) -> bool;
    /// Shows `take` the next packet that has arrived, if there is one. A body that it leaves is
    /// released.
    fn receive(
        wire: &Self::Wire,
        take: impl FnOnce(&Header, &mut Self::Body) -> Result<()>,
    ) -> Result<()>;
}
