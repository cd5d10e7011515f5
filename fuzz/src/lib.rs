//! What the fuzz targets share.

pub mod home;
pub mod mutate;
