use tallybook::ErrorKind;
use tallybook::history::Page;

use super::*;
use crate::support::claude::*;
use crate::support::with;

fn worked() -> Scratch {
    let mut scratch = Scratch::new();
    let records = [
        user(1, with_image("m1")),
        call(2, "c1"),
        result(3, 2, with_image("out")),
        reply(4, "m2"),
        user(5, "m3"),
        call(6, "c2"),
        reply(7, "m4"),
        call(8, "c3"),
    ];
    scratch.claude("abc-1", &records);
    scratch.absorb();
    scratch
}

fn read(scratch: &Scratch, asked: Value) -> Page {
    scratch.book.read(&options(with(json!({"conversation": "abc-1"}), asked))).unwrap()
}

#[test]
fn cursors_cut_a_conversation_without_loss_or_overlap() {
    let scratch = worked();
    for (asked, expected, earlier, later) in [
        (json!({}), "m1 c1 m2 m3 c2 m4 c3", None, None),
        (json!({"limit": 1}), "m1", None, Some(1)),
        (json!({"after": 1, "limit": 2}), "c1 m2 m3", Some(2), Some(3)),
        (json!({"after": 3}), "c2 m4 c3", Some(4), None),
        (json!({"after": 4}), "c3", Some(5), None),
        (json!({"after": u32::MAX}), "", Some(5), None),
        (json!({"tail": 2}), "m3 c2 m4 c3", Some(3), None),
        (json!({"before": 3, "tail": 9}), "m1 c1 m2", None, Some(2)),
        (json!({"before": 1}), "", None, Some(0)),
        (json!({"conversation": "abc-1:3", "context": 0}), "m3 c2", Some(3), Some(3)),
        (json!({"conversation": "abc-1:1"}), "m1 c1 m2 m3", None, Some(3)),
    ] {
        let page = read(&scratch, asked.clone());
        let found = (&*gist(&page.entries).join(" "), page.earlier, page.later);
        assert_eq!(found, (expected, earlier, later), "{asked}");
    }
    assert_eq!(
        scratch.book.read(&ReadOptions::new("abc-1:5")).unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[test]
fn calls_come_with_their_bodies_and_payloads() {
    let scratch = worked();
    let entries = read(&scratch, json!({})).entries;
    let [Entry::Message(first), Entry::ToolCall(done), .., Entry::ToolCall(open)] = &entries[..]
    else {
        panic!("{entries:?}")
    };
    assert_eq!(
        (done.input.as_deref(), done.output.as_deref()),
        (Some(r#"{"command":"c1"}"#), Some("out"))
    );
    assert_eq!(
        (done.failed, done.duration_ms, open.failed, &open.output),
        (Some(false), Some(1000), None, &None)
    );
    assert_eq!((first.payloads.len(), &first.payloads), (1, &done.payloads));
    let bare = read(&scratch, json!({"tool_bodies": false})).entries;
    assert!(
        matches!(&bare[1], Entry::ToolCall(call) if call.input.is_none() && call.output.is_none())
    );

    let payload =
        |name: &str| scratch.book.payload(&options(json!({"conversation": "abc", "name": name})));
    let file = payload(&first.payloads[0].name).unwrap();
    assert!(
        std::fs::read(&file.path).unwrap().starts_with(b"\x89PNG")
            && file.media_type == "image/png"
    );
    assert_eq!(payload("../../book.db").unwrap_err().kind(), ErrorKind::NotFound);
    #[cfg(unix)]
    {
        std::fs::remove_file(&file.path).unwrap();
        std::os::unix::fs::symlink(scratch.book.path(), &file.path).unwrap();
        assert_eq!(payload(&first.payloads[0].name).unwrap_err().kind(), ErrorKind::Refused);
    }
}

#[test]
fn a_conversation_is_found_by_the_start_of_either_id() {
    let mut scratch = worked();
    scratch.claude("abc-12", &[user(20, "other")]);
    scratch.absorb();
    let id = id_of(&scratch, "abc-1");
    assert_ne!(id_of(&scratch, "abc-12"), id);
    assert_eq!(id_of(&scratch, &format!(" {} ", id[..6].to_uppercase())), id);
    let error = |name| scratch.book.read(&ReadOptions::new(name)).unwrap_err();
    assert!(error("abc-").to_string().contains(&id));
    assert_eq!(
        (error("%").kind(), error("").kind()),
        (ErrorKind::NotFound, ErrorKind::InvalidArgument)
    );
}

#[test]
fn a_fork_is_read_with_the_history_that_it_continues() {
    let mut scratch = Scratch::new();
    let mut records = vec![user(1, "a"), call(2, "c1"), reply(3, "b")];
    scratch.claude("s1", &[&records[..], &[call(50, "late"), user(51, "only in s1")]].concat());
    scratch.absorb();
    records.extend([user(4, "c"), reply(5, "d")]);
    scratch.claude("s2", &records);
    scratch.absorb();
    records.push(user(6, "e"));
    scratch.claude("s3", &records);
    scratch.absorb();
    let page = read(&scratch, json!({"conversation": "s3", "history": true}));
    assert_eq!(
        (gist(&page.history), gist(&page.entries)),
        (vec!["a", "c1", "b", "c", "d"], vec!["e"])
    );
    let Entry::Message(first) = &page.entries[0] else { panic!() };
    assert_eq!(first.re.as_ref().unwrap().to_string(), format!("{}:2", id_of(&scratch, "s2")));
    assert!(read(&scratch, json!({"conversation": "s3"})).history.is_empty());
}
