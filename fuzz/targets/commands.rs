//! Shell commands, which are judged and never run. Nothing on a later line hides a bad command.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tallybook::guard::{CommandContext, Device, DeviceKind, command_refusal};

fuzz_target!(|command: &str| {
    let device = Some(Device::new(DeviceKind::Android, "R58M123"));
    let context = CommandContext { device, prefix: Some("ACME".into()), ..Default::default() };
    command_refusal(command, &context);
    assert!(command_refusal(&format!("adb reboot\n{command}"), &context).is_some());
});
