//! Where desktop programs and editor extensions keep their data.

use std::fs;
use std::path::{Path, PathBuf};

use super::Source;
use crate::Environment;

/// The folders of programs' data on Linux, macOS and Windows. A home folder may be a copy from any of them.
pub(super) fn data_folders(environment: &Environment) -> [PathBuf; 3] {
    [
        environment.folder("XDG_CONFIG_HOME", ".config"),
        environment.home.join("Library/Application Support"),
        environment.folder("APPDATA", "AppData/Roaming"),
    ]
}

/// Each folder that an extension has in VS Code, in any of its forks, or in their remote servers.
pub(super) fn extension_folders(environment: &Environment, extension: &str) -> Vec<PathBuf> {
    let editors = data_folders(environment).into_iter().flat_map(|folder| children(&folder));
    let servers = children(&environment.home)
        .into_iter()
        .filter(|folder| super::files::file_name(folder).contains("-server"))
        .map(|server| server.join("data"));
    editors
        .chain(servers)
        .map(|editor| editor.join("User/globalStorage").join(extension))
        .filter(|folder| folder.is_dir())
        .collect()
}

/// What a folder holds, by name. Nothing if it cannot be listed.
pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The source's stores under `path` if that is a copy of a home folder, else `path` itself.
pub(super) fn stores_at(source: &dyn Source, path: &Path) -> Vec<PathBuf> {
    let mut stores = source.roots(&Environment::isolated(path));
    stores.retain(|store| store.is_dir());
    if stores.is_empty() { vec![path.to_owned()] } else { stores }
}
