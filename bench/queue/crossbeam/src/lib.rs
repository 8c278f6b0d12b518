//! A bounded crossbeam channel. The loops are on this side, so the peer pays for no call across.

use crossbeam_channel::{Receiver, Sender, bounded};

pub struct Channel(Sender<u64>, Receiver<u64>);

#[unsafe(no_mangle)]
pub extern "C" fn crossbeam_create(capacity: usize) -> Box<Channel> {
    let (sender, receiver) = bounded(capacity);
    Box::new(Channel(sender, receiver))
}

#[unsafe(no_mangle)]
pub extern "C" fn crossbeam_destroy(_channel: Box<Channel>) {}

/// Sends 1 to `count`.
#[unsafe(no_mangle)]
pub extern "C" fn crossbeam_produce(channel: &Channel, count: u64) {
    (1..count + 1).for_each(|item| channel.0.send(item).expect("the channel is open"));
}

/// Returns the sum of `count` items.
#[unsafe(no_mangle)]
pub extern "C" fn crossbeam_consume(channel: &Channel, count: u64) -> u64 {
    channel.1.iter().take(count as usize).sum()
}
