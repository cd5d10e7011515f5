//! Whatever validation keeps is written as a file that validates to the same, with no warning.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use tallybook::guard::{SettingsContext, parse_settings};

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    tallybook_fuzz::mutate::json(data, size, max_size, seed)
});

fuzz_target!(|text: &str| {
    let Ok(checked) = parse_settings(text) else { return };
    checked.settings.effective(&SettingsContext::default());
    let written = serde_json::to_string(&checked.settings).unwrap();
    let again = parse_settings(&written).unwrap();
    assert_eq!(again.warnings, []);
    assert_eq!(serde_json::to_string(&again.settings).unwrap(), written);
});
