//! Texts, lists and JSON on their way in and out. `name` is the C argument's, for the message.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;
use std::{ptr, slice};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tallybook::terminal;

use crate::error::{Result, tallybook_error, tallybook_result};
use crate::panic::boundary;

pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| {
        tallybook_error::new(tallybook_result::NullArgument, &format!("`{name}` is NULL"))
    })
}

/// Checks an output before any work is done. The caller's memory may be uninitialised.
pub(crate) unsafe fn output<'a, T>(out: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller passes NULL or room for a `T`.
    required(unsafe { out.cast::<MaybeUninit<T>>().as_mut() }, name)
}

unsafe fn bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller passes NULL or a NUL-terminated string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|cause| {
        let message = format!("`{name}` is not UTF-8: {cause}");
        tallybook_error::new(tallybook_result::InvalidUtf8, &message)
    })
}

pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: as for `bytes`.
    unsafe { bytes(text) }.map(|bytes| utf8(bytes, name)).transpose()
}

pub(crate) unsafe fn optional_string(text: *const c_char, name: &str) -> Result<Option<String>> {
    // SAFETY: as for `bytes`.
    Ok(unsafe { optional_text(text, name) }?.map(str::to_owned))
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: as for `bytes`.
    required(unsafe { optional_text(text, name) }?, name)
}

pub(crate) unsafe fn path<'a>(path: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: as for `bytes`.
    unsafe { text(path, name) }.map(Path::new)
}

/// A list that ends with NULL. NULL itself is an empty list.
pub(crate) unsafe fn texts(list: *const *const c_char, name: &str) -> Result<Vec<String>> {
    let mut items = Vec::new();
    if list.is_null() {
        return Ok(items);
    }
    // SAFETY: every element up to the closing NULL is readable, and is a string.
    while let Some(item) = unsafe { optional_string(*list.add(items.len()), name) }? {
        items.push(item);
    }
    Ok(items)
}

/// An array and its length. An empty one may be NULL.
pub(crate) unsafe fn array<'a, T>(items: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller passes NULL or `count` initialised items.
    required((!items.is_null()).then(|| unsafe { slice::from_raw_parts(items, count) }), name)
}

fn invalid(name: &str, cause: impl std::fmt::Display) -> tallybook_error {
    tallybook_error::new(tallybook_result::InvalidArgument, &format!("`{name}`: {cause}"))
}

/// In place of milliseconds since 1970, the present moment.
pub const TALLYBOOK_NOW: i64 = 0;

pub(crate) fn instant(milliseconds: i64, name: &str) -> Result<Timestamp> {
    match milliseconds {
        TALLYBOOK_NOW => Ok(Timestamp::now()),
        _ => Timestamp::from_millisecond(milliseconds).map_err(|cause| invalid(name, cause)),
    }
}

/// An enum of the core, by the name that it has in JSON.
pub(crate) fn choice<T: DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    serde_json::from_value(text.into()).map_err(|cause| invalid(name, cause))
}

pub(crate) unsafe fn from_json<T: DeserializeOwned>(json: *const c_char, name: &str) -> Result<T> {
    // SAFETY: as for `bytes`. NULL means the defaults.
    let json = unsafe { optional_text(json, name) }?.unwrap_or("{}");
    serde_json::from_str(json).map_err(|cause| invalid(name, cause))
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<CString> {
    let json = serde_json::to_string(value)
        .map_err(|cause| tallybook_error::new(tallybook_result::InvalidData, &cause.to_string()))?;
    c_string(json)
}

/// A text that `into_raw` hands to the caller, once nothing else can fail.
pub(crate) fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| {
        tallybook_error::new(tallybook_result::InvalidData, "the result holds a NUL character")
    })
}

/// A list for `tallybook_strings_free`.
pub(crate) fn c_strings(texts: impl IntoIterator<Item = String>) -> Result<*mut *mut c_char> {
    let texts = texts.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
    let list: Box<[_]> =
        texts.into_iter().map(CString::into_raw).chain([ptr::null_mut()]).collect();
    Ok(Box::into_raw(list).cast())
}

/// Text from a log with its control characters spelt out, so that it is safe on a terminal.
/// `one_line` spells out line ends and tabs too. Free it with `tallybook_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_printable(
    text: *const c_char,
    one_line: bool,
    printable: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let spell = if one_line { terminal::one_line } else { terminal::safe };
        output(printable, "printable")?
            .write(c_string(spell(self::text(text, "text")?))?.into_raw());
        Ok(())
    })
}

/// Frees a text that the library returned. Its length must not have been changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_string_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `CString::into_raw`.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// Frees a list that the library returned, and its texts. It must not have been changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_strings_free(list: *mut *mut c_char) {
    if list.is_null() {
        return;
    }
    // SAFETY: it came from `c_strings`, so it is a boxed slice that ends at its only NULL.
    unsafe {
        let count = (0..).take_while(|&index| !(*list.add(index)).is_null()).count();
        for text in Box::from_raw(ptr::slice_from_raw_parts_mut(list, count + 1)) {
            tallybook_string_free(text);
        }
    }
}
