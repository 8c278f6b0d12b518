//! Handles

use crate::handle;
use crate::scheduler::{Batch, Instance, Model, Scheduler, Selector};

/// The pools that models share.
pub struct weir_scheduler;
handle!(weir_scheduler, Scheduler, "scheduler");

/// A queue of payloads, with its batching and queue settings.
pub struct weir_model;
handle!(weir_model, Model, "model");

/// One runnable copy of a model, with a priority and needs. It runs one batch at a time.
pub struct weir_instance;
handle!(weir_instance, Instance, "instance");

/// Instances, of one model or several, that share their workers.
pub struct weir_selector;
handle!(weir_selector, Selector, "selector");

/// Payloads leased to an instance. It holds the instance and its pools until it is released.
pub struct weir_batch;
handle!(weir_batch, Batch, "batch");
