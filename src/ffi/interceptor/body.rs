//! A `weir_body` that Weir owns: a few bytes, or the host's buffer and the duty to release it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use super::message::{WEIR_INLINE_BYTES, weir_body, weir_body_release, weir_message};
use crate::bail;
use crate::error::Result;
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::support::{read, required};
use crate::interceptor::{Body, Id, Kind, Message, NO_ID};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::global::Mutex;

/// Addresses are kept as integers, since the host has agreed that its buffers may go to any thread.
#[derive(Default)]
pub struct OwnedBody {
    size: usize,
    release: weir_destroy_fn,
    /// With `release`, these are the data's address and the context. Without, they are the bytes.
    words: Words,
}

type Words = [u64; WEIR_INLINE_BYTES / 8];

impl OwnedBody {
    fn buffer(data: *const c_void, size: usize, release: weir_destroy_fn, of: *mut c_void) -> Self {
        Self { size, release, words: [data as u64, of as u64, 0] }
    }

    /// Lets `receiver` take the host's body. One that it leaves is still the host's.
    ///
    /// # Safety
    /// `body` is null, which is empty, or valid. It need not outlive a successful `receiver`.
    pub unsafe fn offer<R>(
        body: *mut weir_body,
        receiver: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let message = Message::new(NO_ID, Kind::DATA, 0, Self::default());
        // SAFETY: the caller's promise.
        unsafe { Self::offer_in(message, body, |message| receiver(&mut message.body)) }
    }

    /// The same, as the body of a `message` that has an empty one.
    ///
    /// # Safety
    /// As for `offer`.
    pub unsafe fn offer_in<R>(
        message: Message<Self>,
        body: *mut weir_body,
        receiver: impl FnOnce(&mut Message<Self>) -> Result<R>,
    ) -> Result<R> {
        let mut message = ManuallyDrop::new(message);
        let offered = &mut message.body;
        // SAFETY: the caller's promise.
        if let Some(body) = unsafe { body.as_mut() } {
            let weir_body { data, size, release, context } = *body;
            if data.is_null() && size > 0 {
                bail!(InvalidArgument, "body.data is NULL, but body.size is {size}");
            } else if release.is_some() {
                // Cleared beforehand, since the struct may lie in the very buffer that it names.
                body.release = None;
                *offered = Self::buffer(data, size, release, context);
            } else if size > WEIR_INLINE_BYTES {
                bail!(
                    InvalidArgument,
                    "body.size is {size}: above {WEIR_INLINE_BYTES} bytes a body needs `release`"
                );
            } else if size > 0 {
                offered.size = size;
                // SAFETY: the host has `size` bytes there, and they fit.
                unsafe { offered.words.as_mut_ptr().cast::<u8>().copy_from(data.cast(), size) };
            }
        }
        let result = receiver(&mut message);
        if message.body.release.is_some() {
            // SAFETY: only a body that is not null has a `release`, and its buffer is untouched.
            unsafe { (*body).release = message.body.release };
        }
        result
    }

    /// Takes a body that cannot be given back to the host, and so releases one that is malformed.
    ///
    /// # Safety
    /// `body` is the host's.
    pub unsafe fn take_or_release(body: &mut weir_body) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            Self::offer(body, |it| Ok(std::mem::take(it))).inspect_err(|_| weir_body_release(body))
        }
    }

    /// Shows it to a callback, which takes the buffer if it clears `release`.
    pub fn as_c(&self) -> weir_body {
        let Self { size, release, words } = *self;
        match release {
            Some(_) => weir_body { data: words[0] as _, size, release, context: words[1] as _ },
            None => weir_body {
                data: self.words.as_ptr().cast(),
                size,
                release,
                context: ptr::null_mut(),
            },
        }
    }

    /// Forgets a buffer that has a new owner.
    pub fn disown(&mut self) {
        (self.size, self.release) = (0, None);
    }
}

impl Drop for OwnedBody {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the buffer's one owner calls its release once, with its context.
            unsafe { release(self.words[1] as _) }
        }
    }
}

impl Body for OwnedBody {
    fn from_text(text: String) -> Self {
        unsafe extern "C-unwind" fn free(text: *mut c_void) {
            // SAFETY: the box that is leaked below.
            drop(unsafe { Box::from_raw(text.cast::<String>()) });
        }
        let (data, size) = (text.as_ptr().cast(), text.len());
        Self::buffer(data, size, Some(free), Box::into_raw(Box::new(text)).cast())
    }

    fn bytes(&self) -> &[u8] {
        match self.size {
            0 => &[],
            // SAFETY: a body has `size` bytes at `data` for as long as it is owned.
            size => unsafe { std::slice::from_raw_parts(self.as_c().data.cast(), size) },
        }
    }

    fn share(&mut self) -> Self {
        let release_share: ReleaseFn = release_share;
        match self.release {
            None => {}
            Some(release) if ptr::fn_addr_eq(release, release_share) => {
                // SAFETY: the context of a share is a `SharedBuffer`, which this share keeps alive.
                // Relaxed: as for `Arc`, an owner is needed to make another.
                unsafe { &*(self.words[1] as *const SharedBuffer) }.owners.fetch_add(1, Relaxed);
            }
            Some(_) => {
                let (data, size) = (self.words[0] as _, self.size);
                let mut shared = take_spare();
                *shared = SharedBuffer { owners: AtomicUsize::new(2), body: std::mem::take(self) };
                *self = Self::buffer(data, size, Some(release_share), Box::into_raw(shared).cast());
            }
        }
        Self { ..*self }
    }
}

type ReleaseFn = unsafe extern "C-unwind" fn(*mut c_void);

/// A buffer with several owners, as on a node's several outputs.
#[derive(Default)]
struct SharedBuffer {
    owners: AtomicUsize,
    body: OwnedBody,
}

/// These are used again, so that a warm fan-out allocates nothing.
#[allow(clippy::vec_box, reason = "each box is handed out by its address")]
static SPARE: Mutex<Vec<Box<SharedBuffer>>> = Mutex::new(Vec::new());
const MOST_SPARE: usize = 4096;

fn take_spare() -> Box<SharedBuffer> {
    let mut spare = SPARE.lock();
    // How many are in use at once depends on timing, so they are made ahead of need.
    if spare.is_empty() && spare.try_reserve_exact(MOST_SPARE).is_ok() {
        spare.resize_with(256, Box::default);
    }
    spare.pop().unwrap_or_default()
}

unsafe extern "C-unwind" fn release_share(context: *mut c_void) {
    let shared = context.cast::<SharedBuffer>();
    // SAFETY: the context is the box that `share` leaked, and the last owner alone takes it back.
    unsafe {
        // AcqRel: pairs with itself, so that every owner's use comes before the release.
        if (*shared).owners.fetch_sub(1, AcqRel) == 1 {
            let mut shared = Box::from_raw(shared);
            let _released_last = std::mem::take(&mut shared.body);
            let mut spare = SPARE.lock();
            if spare.len() < spare.capacity() {
                spare.push(shared);
            }
        }
    }
}

impl weir_message {
    pub(super) fn of(message: &Message<OwnedBody>, destination: Id) -> Self {
        let Message { source, micro_batch, kind, .. } = *message;
        let (struct_size, body) = (size_of::<Self>() as u32, message.body.as_c());
        Self { struct_size, r#type: kind.code(), source, destination, micro_batch, body }
    }

    /// Lets `receiver` take the host's message, given with its destination.
    ///
    /// # Safety
    /// `message` is null or valid.
    pub(super) unsafe fn offer(
        message: *mut Self,
        receiver: impl FnOnce(Id, &mut Message<OwnedBody>) -> Result<()>,
    ) -> Result<()> {
        required(std::ptr::NonNull::new(message), "message")?;
        // SAFETY: the caller's promise, which covers the fields within `struct_size`.
        unsafe {
            let Self { r#type, source, destination, micro_batch, .. } = read(message)?;
            let has_body = message.cast::<u32>().read() as usize >= size_of::<Self>();
            let body = if has_body { &raw mut (*message).body } else { std::ptr::null_mut() };
            let kind = Kind::new(r#type)?;
            let message = Message::new(source, kind, micro_batch, OwnedBody::default());
            OwnedBody::offer_in(message, body, |message| receiver(destination, message))
        }
    }
}
