//! Each thread's record of the families that it is using.
//!
//! The records are static, so a thread gets one without the heap, and a child can read those of the
//! threads that it lacks. A fork catches each other thread between two of its instructions, as a
//! signal would. So a record only needs the compiler to keep its writes in order.
//!
//! These atomics are the standard library's. They order nothing of the host's, so ThreadSanitizer
//! must not hear of them.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, compiler_fence};

use super::{Family, LOST};
use crate::error::Result;
use crate::sync::per_thread::Key;

const MAX_THREADS: usize = 8192;

#[repr(align(128))]
struct Record {
    is_taken: AtomicBool,
    /// How many calls the thread is in. That may be more than `calls` has room for.
    depth: AtomicUsize,
    /// The family of each call, from the outermost inwards.
    calls: [AtomicU64; 22],
    /// The family of each [`Loan`], or 0.
    loans: [AtomicU64; 8],
    /// How many loans found no room there.
    unlisted_loans: AtomicU32,
}

static RECORDS: [Record; MAX_THREADS] = [const { Record::new() }; MAX_THREADS];
/// No later record has ever been taken.
static USED_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The threads beyond `MAX_THREADS` share this one, so what it says means nothing.
static OVERFLOW: Record = Record::new();
/// This gives a record back when its thread ends.
static KEY: Key = Key::new(give_back);

thread_local!(static OWN: Cell<Option<&'static Record>> = const { Cell::new(None) });

impl Record {
    const fn new() -> Self {
        let (calls, loans) = ([const { AtomicU64::new(0) }; 22], [const { AtomicU64::new(0) }; 8]);
        let (is_taken, depth) = (AtomicBool::new(false), AtomicUsize::new(0));
        Self { is_taken, depth, calls, loans, unlisted_loans: AtomicU32::new(0) }
    }

    fn own() -> &'static Self {
        OWN.get().unwrap_or_else(Self::take_for_this_thread)
    }

    #[cold]
    fn take_for_this_thread() -> &'static Self {
        Reserved::new(None).adopt()
    }

    fn push(&self, family: Family) -> usize {
        let depth = self.depth.load(Relaxed);
        self.calls.get(depth).inspect(|call| call.store(family.0, Relaxed));
        self.depth.store(depth + 1, Release);
        depth
    }

    fn innermost(&self) -> Option<&AtomicU64> {
        self.calls.get(self.depth.load(Relaxed).wrapping_sub(1))
    }

    fn free(&self) {
        self.depth.store(0, Relaxed);
        // Release: pairs with the Acquire in `Reserved::new`.
        self.is_taken.store(ptr::eq(self, &OVERFLOW), Release);
    }
}

unsafe extern "C" fn give_back(record: *mut c_void) {
    OWN.set(None);
    // SAFETY: the key holds only pointers to static records.
    unsafe { &*record.cast::<Record>() }.free();
}

/// A record for a thread that is about to start. If the thread took its own, a fork could come
/// first, and the child would think that nobody uses the thread's object.
pub struct Reserved(&'static Record);

impl Reserved {
    /// The thread counts as using `family` from now on, and for as long as it lives.
    pub fn new(family: Option<Family>) -> Self {
        // Acquire: pairs with the Release in `free`.
        let take = |it: &Record| !it.is_taken.load(Relaxed) && !it.is_taken.swap(true, Acquire);
        let Some(index) = RECORDS.iter().position(take) else {
            OVERFLOW.is_taken.store(true, Relaxed);
            return Self(&OVERFLOW);
        };
        USED_COUNT.fetch_max(index + 1, Relaxed);
        family.inspect(|&family| _ = RECORDS[index].push(family));
        Self(&RECORDS[index])
    }

    /// Makes it this thread's record.
    pub fn move_in(self) {
        self.adopt();
    }

    fn adopt(self) -> &'static Record {
        let record = std::mem::ManuallyDrop::new(self).0;
        // If the key cannot be set, the record stays taken after its thread has ended.
        KEY.set(ptr::from_ref(record).cast_mut().cast());
        OWN.set(Some(record));
        record
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.0.free();
    }
}

/// One call into Weir, or one callback. The thread uses the families that it enters during a scope
/// until that scope is dropped.
pub struct Scope {
    record: &'static Record,
    outer_depth: usize,
}

impl Scope {
    pub fn begin() -> Self {
        let record = Record::own();
        Self { record, outer_depth: record.push(Family::NONE) }
    }

    /// Begins a scope in `family`. Returns `None` if that is lost.
    pub fn within(family: Family) -> Option<Self> {
        let scope = Self::begin();
        family.enter().ok().map(|()| scope)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // Release: the work on the objects must stay before this.
        self.record.depth.store(self.outer_depth, Release);
    }
}

impl Family {
    /// Call this inside a [`Scope`], before touching an object of this family.
    pub fn enter(self) -> Result<()> {
        if self.is_lost() {
            return Err(LOST);
        }
        let record = Record::own();
        match record.innermost() {
            Some(call) if [Self::NONE.0, self.0].contains(&call.load(Relaxed)) => {
                call.store(self.0, Relaxed);
            }
            _ => _ = record.push(self),
        }
        // The work on the object must stay after this.
        compiler_fence(SeqCst);
        Ok(())
    }

    /// The family that this thread has entered last in its innermost scope.
    pub fn current() -> Self {
        Record::own().innermost().map_or(Self::NONE, |call| Self(call.load(Relaxed)))
    }
}

/// Something that a thread holds between calls and that others wait for, such as a batch. The thread
/// that took it uses its family until it is dropped, which any thread may do.
#[derive(Default)]
pub enum Loan {
    #[default]
    None,
    Listed(&'static AtomicU64),
    /// A record has room for only a few families. Beyond that, a child loses all.
    Unlisted(&'static AtomicU32),
}

impl Loan {
    pub fn new(family: Family) -> Self {
        let record = Record::own();
        let Some(free) = record.loans.iter().find(|loan| loan.load(Relaxed) == 0) else {
            record.unlisted_loans.fetch_add(1, Relaxed);
            return Self::Unlisted(&record.unlisted_loans);
        };
        free.store(family.0, Relaxed);
        Self::Listed(free)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        match self {
            Self::None => {}
            Self::Listed(loan) => loan.store(0, Relaxed),
            Self::Unlisted(count) => _ = count.fetch_sub(1, Relaxed),
        }
    }
}

/// In a new child: loses what the parent's other threads were using, and frees their records.
pub(super) fn lose_other_threads() {
    if OVERFLOW.is_taken.load(Relaxed) {
        Family::lose_all();
    }
    let is_another = |record: &&Record| !OWN.get().is_some_and(|own| ptr::eq(own, *record));
    for record in RECORDS[..USED_COUNT.load(Relaxed)].iter().filter(is_another) {
        match (
            record.calls.get(..record.depth.load(Relaxed)),
            record.unlisted_loans.swap(0, Relaxed),
        ) {
            (Some(calls), 0) => calls.iter().for_each(|call| Family(call.load(Relaxed)).lose()),
            _ => Family::lose_all(),
        }
        let loans = record.loans.iter().map(|loan| loan.swap(0, Relaxed));
        loans.filter(|&loan| loan != 0).for_each(|loan| Family(loan).lose());
        record.free();
    }
}
