//! What a carrier asks of its host, apart from running a handler, which is in `carrier/context.rs`.
//!
//! None of these functions is called under a lock. Of the types, only an observer may be dropped
//! under one, since dropping the others runs the host's destructors.

use super::graph::Node;
use super::message::Body;
use super::outcome::{Failure, Outcome};
use super::packet::Header;
use crate::error::Result;
use crate::sync::Arc;

pub trait Host: Sized + 'static {
    type Body: Body;
    /// A registered type of interceptor.
    type Type: Send + Sync;
    /// What `create` makes for each interceptor of such a type.
    type Instance: Send;
    /// What the host attaches to a node, such as its `fire`.
    type Task: Send + Sync;
    /// Hears of one run's released scopes, its failure and its end.
    type Observer: Send + Sync;
    /// Hears that a carrier without threads has work.
    type EventLoop: Send + Sync;
    /// Moves packets to and from the other ranks.
    type Wire: Send + Sync;

    fn create(of_type: Arc<Self::Type>, node: &Node<Self::Task>) -> Result<Self::Instance>;

    fn on_ready(event_loop: &Self::EventLoop);

    fn release_scope(observer: &Self::Observer, micro_batch: i64, scope: usize);
    fn run_failed(observer: &Self::Observer, failure: &Failure);
    fn run_ended(observer: &Self::Observer, outcome: &Outcome);

    /// Queues a packet without blocking. It takes the body only if it succeeds.
    fn transmit(wire: &Self::Wire, rank: u32, header: Header, body: &mut Self::Body) -> Result<()>;

    fn can_receive(wire: &Self::Wire) -> bool;
    /// The next packet, if one has arrived.
    fn receive(wire: &Self::Wire) -> Result<Option<(Header, Self::Body)>>;
}
