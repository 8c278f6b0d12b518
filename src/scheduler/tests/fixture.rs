//! What the shell's tests set up.

use crate::error::Status;
use crate::scheduler::options::*;
use crate::scheduler::{Callbacks, Instance, Model, Scheduler, Selector};
use crate::sync::{Arc, Mutex, Timeout};

/// The data of what was dropped or completed, in the order of the callbacks.
#[derive(Clone, Default)]
pub struct Log(pub Arc<Mutex<Vec<usize>>>);

impl Callbacks for Log {
    fn dropped(&self, data: usize, _: Status) {
        self.0.lock().push(data);
    }

    fn completed(&self, data: usize) {
        self.0.lock().push(data);
    }
}

pub fn model(scheduler: &Scheduler, options: ModelOptions) -> (Model, Log) {
    let log = Log::default();
    (Model::new(scheduler, options, Box::new(log.clone())).unwrap(), log)
}

/// It needs 1 of each of `pools`.
pub fn instance(model: &Model, pools: &[&str], selector: Option<&Selector>) -> Instance {
    let need = |&name| Need { pool: pool(name), count: 1, count_per_cost: 0 };
    let options = InstanceOptions { needs: pools.iter().map(need).collect(), ..Default::default() };
    match selector {
        Some(selector) => selector.add_instance(model, options, 0).unwrap(),
        None => Instance::new(model, options, 0).unwrap(),
    }
}

pub fn pool(name: &str) -> PoolName {
    PoolName { name: name.into(), place: Place::Global }
}

pub fn enqueue(model: &Model, data: usize) -> Ticket {
    model.enqueue(&Payload { data, ..Payload::default() }, None, Timeout::FOREVER).unwrap()
}

#[cfg(not(loom))]
pub fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        std::thread::yield_now();
    }
}
