//! A generator on the host's clock, through Weir's C API. This is the program's only unsafe code.
#![allow(unsafe_code)]

mod sys;

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ptr::{null_mut, with_exposed_provenance};
use std::rc::Rc;

use anyhow::{Result, bail};
use sys::*;
pub use sys::{
    WEIR_FOREVER as FOREVER, weir_generator_options as Options, weir_generator_stats as Stats,
    weir_sequence as Sequence, weir_step_info as StepInfo, weir_work as Work,
};

/// `WEIR_INIT`.
macro_rules! init {
    ($type:ident) => {
        $type { struct_size: size_of::<$type>() as u32, ..Default::default() }
    };
}

/// How a sequence ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Finished,
    Expired,
    /// It found no place in the queue, or lost its place to a smaller tenant.
    Refused,
}

/// The `data` and the status of each sequence that ended outside a step.
type Drops = RefCell<Vec<(usize, i32)>>;

pub struct Generator {
    handle: handle,
    drops: Rc<Drops>,
}

impl Generator {
    pub fn new(settings: Options) -> Result<Self> {
        let mut generator = Self { handle: null_mut(), drops: Rc::default() };
        let options = Options {
            struct_size: size_of::<Options>() as u32,
            host_clock: 1,
            on_drop: Some(on_drop),
            context: Rc::as_ptr(&generator.drops).expose_provenance(),
            name: 0,
            on_ready: 0,
            destroy_context: 0,
            ..settings
        };
        // SAFETY: the only pointer is the context, which is freed after the handle.
        check(unsafe { weir_generator_create(&options, &mut generator.handle) })?;
        Ok(generator)
    }

    pub fn set_time(&self, nanos: i64) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_generator_set_time(self.handle, nanos) })
    }

    pub fn set_tenant_weight(&self, tenant: u64, weight: u32) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_generator_set_tenant_weight(self.handle, tenant, weight) })
    }

    /// False if the queue is full.
    pub fn submit(&self, prompt: &[i32], sequence: Sequence) -> Result<bool> {
        let sequence = Sequence {
            struct_size: size_of::<Sequence>() as u32,
            tokens: prompt.as_ptr().expose_provenance(),
            token_count: prompt.len(),
            ..sequence
        };
        // SAFETY: the handle lives as long as `self`, and the prompt is copied during the call.
        match unsafe { weir_generator_submit(self.handle, &sequence, 0, None) } {
            WEIR_FULL => Ok(false),
            status => check(status).map(|()| true),
        }
    }

    pub fn next(&self) -> Result<Option<Step>> {
        let (mut handle, mut info) = (null_mut(), init!(StepInfo));
        // SAFETY: the handle lives as long as `self`.
        match unsafe { weir_generator_next(self.handle, 0, &mut handle) } {
            WEIR_TIMEOUT => return Ok(None),
            status => check(status)?,
        }
        // SAFETY: the step was just given.
        check(unsafe { weir_step_get_info(handle, &mut info) })?;
        Ok(Some(Step { handle, info, _drops: self.drops.clone() }))
    }

    /// The `data` of a sequence that has ended outside a step, and why.
    pub fn take_drop(&self) -> Result<Option<(usize, Reason)>> {
        self.drops.borrow_mut().pop().map(|(data, status)| Ok((data, reason(status)?))).transpose()
    }

    pub fn stats(&self) -> Result<Stats> {
        let mut stats = init!(Stats);
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_generator_get_stats(self.handle, &mut stats) })?;
        Ok(stats)
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        // SAFETY: the handle is NULL or live, and is not used again.
        unsafe { weir_generator_destroy(self.handle) }
    }
}

pub struct Step {
    handle: handle,
    pub info: StepInfo,
    /// A release may run `on_drop`, even after the generator is destroyed.
    _drops: Rc<Drops>,
}

impl Step {
    /// The `data` of a sequence that has ended, and why.
    pub fn ending(&self, index: usize) -> Result<(usize, Reason)> {
        let mut ending = init!(weir_ending);
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_step_get_ending(self.handle, index, &mut ending) })?;
        Ok((ending.data, reason(ending.reason)?))
    }

    pub fn work(&self, index: usize) -> Result<Work> {
        let mut work = init!(Work);
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_step_get_work(self.handle, index, &mut work) })?;
        Ok(work)
    }

    pub fn append(&self, index: usize, token: i32) -> Result<()> {
        // SAFETY: the handle lives as long as `self`, and there is one token.
        check(unsafe { weir_step_append(self.handle, index, &token, 1) })
    }

    pub fn finish(&self, index: usize) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        check(unsafe { weir_step_finish(self.handle, index) })
    }

    pub fn release(mut self) -> Result<()> {
        // SAFETY: the handle is live, and `drop` will not see it.
        check(unsafe { weir_step_release(std::mem::replace(&mut self.handle, null_mut())) })
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is live, and is not used again.
            unsafe { weir_step_release(self.handle) };
        }
    }
}

pub fn version() -> &'static str {
    // SAFETY: the version is a static C string.
    unsafe { text(weir_version()) }
}

/// # Safety
/// `context` is the generator's `Drops`.
unsafe extern "C" fn on_drop(context: address, data: address, status: i32) {
    // SAFETY: the caller's promise. With the host's clock, this runs on the thread that owns them.
    unsafe { &*with_exposed_provenance::<Drops>(context) }.borrow_mut().push((data, status));
}

fn reason(status: i32) -> Result<Reason> {
    match status {
        WEIR_OK | WEIR_MAX_LENGTH => Ok(Reason::Finished),
        WEIR_EXPIRED => Ok(Reason::Expired),
        WEIR_FULL => Ok(Reason::Refused),
        _ => bail!("a sequence ended with the status {status}, which is a bug"),
    }
}

fn check(status: i32) -> Result<()> {
    if status != WEIR_OK {
        // SAFETY: the message lasts until this thread's next call, and is copied before that.
        bail!("{}", unsafe { text(weir_last_error()) });
    }
    Ok(())
}

/// # Safety
/// `pointer` is a C string that lasts for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}
