//! The device that a session works on.

use serde::{Deserialize, Serialize};

/// The four kinds of target that an app is tried on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    /// A physical Android device.
    Android,
    /// An Android emulator.
    AndroidEmulator,
    /// A physical iPhone or iPad.
    Ios,
    /// An iOS simulator.
    IosSimulator,
}

impl DeviceKind {
    /// Every kind.
    pub const ALL: [Self; 4] =
        [Self::Android, Self::AndroidEmulator, Self::Ios, Self::IosSimulator];
}

/// The device that a person chose. It stays chosen while unplugged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// What it is.
    pub kind: DeviceKind,
    /// Its adb serial, or its UDID.
    pub id: String,
    /// Its name, which Apple's tools accept in place of the id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its present adb transport id, which lets `adb -t` name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport_id: Option<u64>,
    /// No other device is attached in the same way, which lets `adb -d`, `adb -e` or `booted` name it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
}

impl Device {
    /// A device known only by its id.
    pub fn new(kind: DeviceKind, id: impl Into<String>) -> Self {
        Self { kind, id: id.into(), name: None, transport_id: None, alone: false }
    }
}
