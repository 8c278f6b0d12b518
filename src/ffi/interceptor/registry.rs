//! Registries: the host's types of interceptor, by name

use std::ffi::{c_char, c_void};

use super::C;
use super::graph::weir_node;
use super::handler::{weir_handler_fn, weir_interceptor};
use super::message::weir_message;
use crate::error::{Error, Result};
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, guard_or, read, required, text,
};
use crate::interceptor::Registry;
use crate::sync::Arc;
use crate::sync::global::{Lazy, Mutex};
use crate::{handle, sized_struct};

/// A set of types. Wherever a registry is asked for, NULL means the process's default one.
pub struct weir_registry;
handle!(weir_registry, Arc<Registry<C>>, "registry");

/// Makes one interceptor's state, inside weir_carrier_create. The node lasts for the call. What
/// must be made on a pinned thread is made on WEIR_MESSAGE_START instead.
pub type weir_create_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        node: *const weir_node,
        state: *mut *mut c_void,
    ) -> weir_status,
>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_interceptor_type {
    pub struct_size: u32,
    /// Required.
    pub name: *const c_char,
    /// Default: the state is the node's context.
    pub create: weir_create_fn,
    /// Required.
    pub handler: weir_handler_fn,
    /// Frees what `create` made, when the carrier is destroyed.
    pub destroy: weir_destroy_fn,
    /// `create` gets this.
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_interceptor_type, destroy_context);

pub(super) type HandleFn = unsafe extern "C-unwind" fn(
    *mut c_void,
    *mut weir_interceptor,
    *mut weir_message,
) -> weir_status;

pub struct Type {
    pub(super) create: weir_create_fn,
    pub(super) handle: HandleFn,
    pub(super) destroy: weir_destroy_fn,
    pub(super) context: HostContext,
}

pub struct Instance {
    pub(super) handler: HandleFn,
    pub(super) state: HostContext,
    /// Declared last, so that the type's context outlives the state.
    pub(super) _of_type: Arc<Type>,
}

static DEFAULT: Lazy<Registry<C>> = Lazy::new(Registry::default);
static FAILED_AT_LOAD: Mutex<Option<Error>> = Mutex::new(None);

/// Runs `action` on a registry that is fit to create from.
///
/// # Safety
/// `registry` is null or live.
pub(super) unsafe fn with_registry<R>(
    registry: *const weir_registry,
    action: impl FnOnce(&Registry<C>) -> Result<R>,
) -> Result<R> {
    if !registry.is_null() {
        // SAFETY: the caller's promise. The clone outlasts a callback that destroys the handle.
        return action(&Arc::clone(&*unsafe { borrow(registry) }?));
    }
    let failure = FAILED_AT_LOAD.lock().clone();
    failure.map_or_else(|| action(DEFAULT.get()), Err)
}

/// # Safety
/// As for `weir_registry_add`.
unsafe fn add(registry: *mut weir_registry, added: *const weir_interceptor_type) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let added = read(added)?;
        let context = HostContext::new(added.context, added.destroy_context);
        let (name, handle) =
            (text(added.name, "type.name")?, required(added.handler, "type.handler")?);
        let added = Type { create: added.create, handle, destroy: added.destroy, context };
        if registry.is_null() {
            DEFAULT.get().add(name, added)
        } else {
            borrow(registry)?.add(name, added)
        }
    }
}

/// Makes a registry that knows only the built-in types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_registry_create(registry: *mut *mut weir_registry) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { create(registry, || Ok(Arc::default()), |_| ()) }
}

/// Frees the registry. A type's context is destroyed after the last interceptor of that type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_registry_destroy(registry: *mut weir_registry) {
    // SAFETY: the header's contract.
    unsafe { destroy(registry, |_| ()) }
}

/// Registers a type. Returns WEIR_ALREADY_EXISTS if the name is taken or built in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_registry_add(
    registry: *mut weir_registry,
    r#type: *const weir_interceptor_type,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { add(registry, r#type) })
}

/// Registers a type in the default registry, for code that runs before main and has nobody to
/// report to. If it fails, so does every weir_carrier_create with that registry, with the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_registry_add_at_load(r#type: *const weir_interceptor_type) {
    guard_or((), || {
        // SAFETY: the header's contract.
        if let Err(error) = unsafe { add(std::ptr::null_mut(), r#type) } {
            let text = format!("a type could not be registered at load: {error}");
            FAILED_AT_LOAD.lock().get_or_insert(error.status.with(text));
        }
        Ok(())
    });
}
