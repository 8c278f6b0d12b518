//! MiniJinja, set up as Hugging Face sets up Jinja. `template_shim.h` documents the function.

use std::ffi::c_void;
use std::panic::catch_unwind;
use std::slice;

use minijinja::{Environment, Error, ErrorKind, Value, context};

/// `template_text` of the header.
#[repr(C)]
pub struct Text {
    data: *const u8,
    size: usize,
}

#[repr(C)]
struct Message {
    role: Text,
    content: Text,
}

/// `template_input` of the header.
#[repr(C)]
pub struct Input {
    source: Text,
    bos_token: Text,
    eos_token: Text,
    messages: *const Message,
    message_count: usize,
}

impl Text {
    fn read(&self) -> String {
        // SAFETY: only the caller of `template_render` makes one that is read, and vouches for it.
        String::from_utf8_lossy(unsafe { slice::from_raw_parts(self.data, self.size) }).into_owned()
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    // Templates are written for Python, and call the methods of its strings and dictionaries.
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| {
        Err::<Value, _>(Error::new(ErrorKind::InvalidOperation, message))
    });
    environment
        .add_function("strftime_now", |format: &str| chrono::Utc::now().format(format).to_string());
    environment
}

fn render(input: &Input) -> Result<String, Error> {
    // SAFETY: the promise of the caller of `template_render`.
    let messages = unsafe { slice::from_raw_parts(input.messages, input.message_count) };
    let messages =
        messages.iter().map(|it| context! { role => it.role.read(), content => it.content.read() });
    let variables = context! {
        messages => Value::from_iter(messages),
        bos_token => input.bos_token.read(),
        eos_token => input.eos_token.read(),
        add_generation_prompt => true,
    };
    environment().render_str(&input.source.read(), variables)
}

/// # Safety
/// Each pointer in `input` points to as many items as its count says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn template_render(
    input: &Input,
    take: extern "C" fn(*mut c_void, Text),
    context: *mut c_void,
) -> bool {
    let result = catch_unwind(|| render(input).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("the template engine panicked".to_owned()));
    let (Ok(text) | Err(text)) = &result;
    take(context, Text { data: text.as_ptr(), size: text.len() });
    result.is_ok()
}
