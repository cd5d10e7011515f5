use serde_json::{Value, json};
use tallybook::host::{Access, Caller, Presence};

use super::{agent, device, holder, present, set_clock, start};
use crate::support::Scratch;

fn verdict(access: Access) -> Value {
    json!(access)["access"].take()
}

#[test]
fn an_agent_reaches_only_listed_routes_and_only_from_this_machine() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({}));
    let book = &mut scratch.book;
    let ((agent_token, _), (phone, _)) = (agent(book, &id), device(book, &Caller::local()));
    for (request, for_agent) in [
        (json!({"peer": "socket"}), "granted"),
        (json!({"peer": {"address": "::ffff:127.0.0.2"}}), "granted"),
        (json!({"peer": {"address": "192.0.2.1"}}), "forbidden"),
        (json!({"route": "GET /added-later"}), "forbidden"),
        (json!({"route": "POST /a"}), "forbidden"),
        (json!({"agent_routes": []}), "forbidden"),
    ] {
        assert_eq!(verdict(present(book, &agent_token, request.clone())), for_agent, "{request}");
        assert_eq!(verdict(present(book, &phone, request)), "granted");
    }
    agent(book, &id);
    assert_eq!(holder(book, &agent_token), None);
}

#[cfg(unix)]
#[test]
fn no_token_is_trusted_only_over_the_socket_of_a_private_folder() {
    use std::os::unix::fs::PermissionsExt;
    let mut scratch = Scratch::new();
    let book = &mut scratch.book;
    let (none, over_socket) =
        (String::new().into(), json!({"peer": "socket", "host": "localhost"}));
    assert_eq!(
        present(book, &none, over_socket.clone()),
        Access::Granted { caller: Caller::local(), retired: None }
    );
    for change in [
        json!({"origin": "http://localhost"}),
        json!({"origin": ""}),
        json!({"host": "localhost.example"}),
        json!({"token": "wrong"}),
    ] {
        let request = crate::support::with(over_socket.clone(), change.clone());
        assert_eq!(verdict(present(book, &none, request)), "unauthenticated", "{change}");
    }
    assert_eq!(verdict(present(book, &none, json!({"host": "localhost"}))), "unauthenticated");
    for (mode, expected) in
        [(0o710, "unauthenticated"), (0o701, "unauthenticated"), (0o700, "granted")]
    {
        std::fs::set_permissions(book.path().parent().unwrap(), PermissionsExt::from_mode(mode))
            .unwrap();
        assert_eq!(verdict(present(book, &none, over_socket.clone())), expected);
    }
}

#[cfg(unix)]
#[test]
fn only_a_socket_that_refuses_connections_is_removed() {
    use tallybook::ErrorKind::Conflict;
    let scratch = Scratch::new();
    let path = scratch.book.clear_socket().unwrap();
    let listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    assert_eq!(super::kind(scratch.book.clear_socket()), Conflict);
    drop(listener);
    assert!(path.exists() && !scratch.book.clear_socket().unwrap().exists());
    std::fs::write(&path, "notes").unwrap();
    assert_eq!(super::kind(scratch.book.clear_socket()), Conflict);
    assert!(path.exists());
}

#[test]
fn a_known_token_is_admitted_while_another_writer_holds_the_book() {
    let mut scratch = Scratch::new();
    set_clock(&mut scratch, 0);
    let (phone, _) = device(&mut scratch.book, &Caller::local());
    set_clock(&mut scratch, 600);
    let writer = rusqlite::Connection::open(scratch.book.path()).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let caller = holder(&mut scratch.book, &phone).unwrap();
    // The handle waits again afterwards.
    let release = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        drop(writer);
    });
    scratch.book.rotate_token(&caller, Some(&mut |_| Presence::Declined)).unwrap();
    release.join().unwrap();
}
