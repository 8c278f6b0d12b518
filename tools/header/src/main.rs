//! Writes include/weir.h; with `--check`, fails if the committed one differs.
//!
//! cbindgen sorts a crate's items by kind. To read like a manual, the header is instead made one
//! item at a time, in the order of the source under src/ffi. A file's `//!` text opens its
//! section. The hand-written `macros.h` files come last, so that the declarations are one run of
//! text which an FFI such as cffi reads with no preprocessor.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::{Item, Visibility};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (header, path) = (header(&root)?, root.join("include/weir.h"));
    if fs::read_to_string(&path).is_ok_and(|committed| committed == header) {
        return Ok(());
    }
    if std::env::args().any(|argument| argument == "--check") {
        let fix = "cargo run --manifest-path tools/header/Cargo.toml";
        return Err(format!("include/weir.h does not match src/ffi; run: {fix}").into());
    }
    Ok(fs::write(path, header)?)
}

fn header(root: &Path) -> Result<String> {
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    let version = manifest.lines().find_map(|line| line.strip_prefix("version = "));
    let version = version.ok_or("Cargo.toml has no version")?;
    let numbers = ["MAJOR", "MINOR", "PATCH"].iter().zip(version.trim_matches('"').split('.'));
    let numbers: String =
        numbers.map(|(name, number)| format!("#define WEIR_VERSION_{name} {number}\n")).collect();
    let top = Module::read(root.join("src/ffi/mod.rs"))?;
    let (introduction, macros) = (top.introduction('='), top.macros());
    let parts = top.children()?;
    let sections = parts.iter().map(Module::section).collect::<Result<String>>()?;
    let macros_of_parts: String = parts.iter().map(Module::macros).collect();
    Ok(format!(
        "/* SPDX-License-Identifier: Apache-2.0. Generated from src/ffi by tools/header. */\n\n\
         {introduction}\
         #ifndef WEIR_H\n#define WEIR_H\n\n#include <stddef.h>\n#include <stdint.h>\n\n\
         /// The version of this header. weir_version() is that of the library.\n\
         #define WEIR_VERSION {version}\n{numbers}\n\
         {macros}\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
         /* An FFI such as cffi can read the text between the two marks as it is. */\n\
         /* WEIR_DECLARATIONS */\n\n{sections}/* WEIR_DECLARATIONS */\n\n\
         #ifdef __cplusplus\n}}\n#endif\n\n\
         {macros_of_parts}\
         #endif /* WEIR_H */\n"
    ))
}

struct Module {
    path: PathBuf,
    source: String,
    items: Vec<Item>,
}

impl Module {
    fn read(path: PathBuf) -> Result<Self> {
        let named = |error: &dyn Error| format!("{}: {error}", path.display());
        let source = fs::read_to_string(&path).map_err(|error| named(&error))?;
        let items = syn::parse_file(&source).map_err(|error| named(&error))?.items;
        Ok(Self { path, source, items })
    }

    fn is_folder(&self) -> bool {
        self.path.ends_with("mod.rs")
    }

    fn section(&self) -> Result<String> {
        if self.is_folder() {
            let sections =
                self.children()?.iter().map(Self::section).collect::<Result<String>>()?;
            Ok(self.introduction('=') + &sections)
        } else {
            Ok(self.introduction('-') + &self.declarations()?)
        }
    }

    fn introduction(&self, rule: char) -> String {
        let lines = self.source.lines().map_while(|line| line.strip_prefix("//!"));
        let text: String = lines.map(|line| format!(" *{line}\n")).collect();
        let rule = rule.to_string().repeat(94);
        format!("/* {rule}\n{text} * {rule} */\n\n")
    }

    fn macros(&self) -> String {
        let macros = fs::read_to_string(self.path.with_file_name("macros.h"));
        macros.ok().filter(|_| self.is_folder()).map(|text| text + "\n").unwrap_or_default()
    }

    /// The public modules. `support` is for the Rust side alone.
    fn children(&self) -> Result<Vec<Self>> {
        let mut children = Vec::new();
        for item in &self.items {
            let Item::Mod(module) = item else { continue };
            if matches!(module.vis, Visibility::Public(_)) && module.ident != "support" {
                let base = self.path.with_file_name(module.ident.to_string());
                let path =
                    if base.is_dir() { base.join("mod.rs") } else { base.with_extension("rs") };
                children.push(Self::read(path)?);
            }
        }
        Ok(children)
    }

    fn declarations(&self) -> Result<String> {
        self.items.iter().map(declaration).collect()
    }
}

/// The C for one item; nothing if it is not exported.
fn declaration(item: &Item) -> Result<String> {
    let name = match item {
        Item::Const(item) => item.ident.to_string(),
        Item::Fn(item) => item.sig.ident.to_string(),
        Item::Struct(item) => item.ident.to_string(),
        Item::Type(item) => item.ident.to_string(),
        _ => String::new(),
    };
    if !name.to_lowercase().starts_with("weir_") {
        return Ok(String::new());
    }
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Both,
        documentation_style: cbindgen::DocumentationStyle::Cxx,
        no_includes: true,
        usize_is_size_t: true,
        tab_width: 4,
        ..Default::default()
    };
    config.export.include.push(name.clone());
    // C needs no unwinding ABI, and cbindgen skips what it does not know.
    let file = tempfile::Builder::new().suffix(".rs").tempfile()?;
    fs::write(&file, item.to_token_stream().to_string().replace("\"C-unwind\"", "\"C\""))?;
    let mut text = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(&file).generate()?.write(&mut text);
    match String::from_utf8(text)?.trim() {
        "" => Err(format!("cbindgen cannot declare {name}").into()),
        // A literal, which an FFI can read and a name from stdint.h is not.
        text if matches!(item, Item::Const(_)) => {
            Ok(format!("{}\n\n", text.replace(" UINT64_MAX", " 0xFFFFFFFFFFFFFFFF")))
        }
        text => Ok(format!("{text}\n\n")),
    }
}
