use serde_json::json;
use tallybook::ErrorKind::{InvalidArgument, NotFound, Refused};
use tallybook::host::Caller;

use super::{kind, of, remote};
use crate::support::Scratch;

#[test]
fn registering_again_unarchives_and_rebinds_only_when_asked() {
    let mut scratch = Scratch::new();
    scratch.write("app/file", "");
    scratch.write("lib/file", "");
    let book = &mut scratch.book;
    let register = |book: &mut tallybook::Book, options| {
        let done = book.register_project(&Caller::local(), &of(options)).unwrap();
        (done.created, done.project.collection, done.project.archived)
    };
    assert_eq!(register(book, json!({"path": "~/app"})), (true, "user".into(), false));
    assert_eq!(
        register(book, json!({"path": "~/app/", "collection": "work"})),
        (false, "work".into(), false)
    );
    register(book, json!({"path": "~/lib"}));

    book.archive_project(&of(json!({"path": "~/app", "archived": true}))).unwrap();
    let names = |book: &tallybook::Book, archived: bool| -> Vec<String> {
        let projects = book.projects(&of(json!({"archived": archived}))).unwrap();
        projects.iter().map(|project| project.path[project.path.len() - 3..].to_owned()).collect()
    };
    assert_eq!(names(book, false), ["lib"]);
    assert_eq!(names(book, true), ["lib", "app"]);
    assert_eq!(register(book, json!({"path": "~/lib/../app"})), (false, "work".into(), false));

    for path in ["~/gone", "~/app/file", ""] {
        assert_eq!(
            kind(book.register_project(&Caller::local(), &of(json!({"path": path})))),
            InvalidArgument
        );
    }
    assert_eq!(
        kind(book.archive_project(&of(json!({"path": "~/gone", "archived": true})))),
        NotFound
    );
}

#[cfg(unix)]
#[test]
fn a_remote_caller_stays_beneath_the_home_folder() {
    let mut scratch = Scratch::new();
    scratch.write("app/file", "");
    scratch.write("../home2/file", "");
    std::os::unix::fs::symlink(scratch.path("../home2"), scratch.path("link")).unwrap();
    for path in ["~", "~/app/..", "~/../home2", "~/link", "~/link/missing"] {
        assert_eq!(
            kind(scratch.book.register_project(&remote(), &of(json!({"path": path})))),
            Refused,
            "{path}"
        );
    }
    scratch.book.register_project(&remote(), &of(json!({"path": "~/app"}))).unwrap();
    scratch.book.register_project(&Caller::local(), &of(json!({"path": "~/link"}))).unwrap();
}
