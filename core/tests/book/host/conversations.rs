use serde_json::{Value, json};
use tallybook::ErrorKind::{Conflict, InvalidArgument, NotFound, Refused};
use tallybook::absorb::NotRebuiltReason;
use tallybook::history::{ReadOptions, SearchOptions};
use tallybook::host::{Caller, Outcome, Revival, Status};

use super::{agent, device, kind, of, remote, start};
use crate::support::claude::{reply, user};
use crate::support::{Scratch, with};

fn absorbed(scratch: &mut Scratch) -> String {
    scratch.claude("s1", &[user(1, "hello"), reply(2, "hi")]);
    scratch.absorb();
    scratch.sql("SELECT id FROM conversations WHERE kind = 'absorbed'").remove(0)
}

fn revive(scratch: &mut Scratch, id: &str, more: Value) -> Revival {
    scratch.book.revive(&Caller::local(), &of(with(json!({"conversation": id}), more))).unwrap()
}

#[test]
fn what_a_host_writes_can_be_read_and_searched_at_once() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({"title": "Café plans"}));
    let (book, local) = (&mut scratch.book, Caller::local());
    let image = json!([{"media_type": "image/png", "data": "aGVsbG8="}]);
    book.signal(&local, &of(json!({"conversation": id, "payloads": image}))).unwrap();
    let answer = json!({"conversation": id, "role": "assistant", "body": "A Zürich sunset", "re": format!("{id}:1")});
    assert_eq!(book.append(&local, &of(answer)).unwrap().seq, 2);
    book.update_conversation(
        &local,
        &of(json!({"conversation": id, "summary": "Done", "status": "ended"})),
    )
    .unwrap();

    let page = json!(book.read(&ReadOptions::new(&id)).unwrap());
    assert_eq!(
        (&page["conversation"]["summary"], &page["conversation"]["status"]),
        (&json!("Done"), &json!("ended"))
    );
    assert_eq!(
        (&page["entries"][0]["body"], &page["entries"][0]["source"]),
        (&json!("(attachment)"), &json!("local"))
    );
    assert_eq!(page["entries"][1]["re"]["seq"], 1);
    let file = book
        .payload(&of(
            json!({"conversation": id, "name": page["entries"][0]["payloads"][0]["name"]}),
        ))
        .unwrap();
    assert_eq!(std::fs::read(file.path).unwrap(), b"hello");
    for word in ["zurich", "cafe"] {
        assert_eq!(book.search(&SearchOptions::new(word)).unwrap().hits.len(), 1, "{word}");
    }
    let listed = |status| book.list(&of(json!({"status": status}))).unwrap().conversations.len();
    assert_eq!((listed("ended"), listed("active")), (1, 0));

    let header = json!([{"media_type": "a/b\r\nSet-Cookie: x", "data": "aGk="}]);
    for mistake in [
        json!({"body": " "}),
        json!({"payloads": header}),
        json!({"body": "x".repeat((16 << 20) + 1)}),
    ] {
        assert_eq!(
            kind(book.signal(&local, &of(with(json!({"conversation": id}), mistake)))),
            InvalidArgument
        );
    }
    assert_eq!(
        kind(book.signal(&local, &of(json!({"conversation": "nobody", "body": "x"})))),
        NotFound
    );
    assert_eq!(scratch.sql("SELECT count(*) FROM messages"), ["2"]);
}

#[test]
fn a_signal_is_stamped_from_the_credential() {
    let mut scratch = Scratch::new();
    let (own, other) = (start(&mut scratch, json!({})), start(&mut scratch, json!({})));
    let book = &mut scratch.book;
    let ((_, phone), (_, agent)) = (device(book, &Caller::local()), agent(book, &own));
    let signal = of(json!({"conversation": own, "body": "stop", "source": "local"}));
    assert_eq!(book.signal(&phone, &signal).unwrap().source, "web");
    assert_eq!(kind(book.signal(&agent, &signal)), Refused);

    let words = |id: &str| of(json!({"conversation": id, "role": "assistant", "body": "ok"}));
    assert_eq!(book.append(&agent, &words(&own)).unwrap().source, "agent");
    assert_eq!(kind(book.append(&agent, &words(&other))), Refused);
    book.update_conversation(&agent, &of(json!({"conversation": own, "title": "Mine"}))).unwrap();
    for change in [
        json!({"conversation": other, "title": "Mine"}),
        json!({"conversation": own, "process": {"pid": 7}}),
    ] {
        assert_eq!(kind(book.update_conversation(&agent, &of(change))), Refused);
    }
    book.revive(&agent, &of(json!({"conversation": other, "running": true, "prompt": "help"})))
        .unwrap();
    assert_eq!(
        scratch.sql("SELECT role, source FROM messages ORDER BY 1"),
        ["assistant|agent", "harness|agent", "operator|web"]
    );
}

#[test]
fn writing_into_an_absorbed_conversation_locks_it_and_its_title_stays() {
    let mut scratch = Scratch::new();
    let (id, local) = (absorbed(&mut scratch), Caller::local());
    scratch.book.signal(&local, &of(json!({"conversation": id, "body": "a note"}))).unwrap();
    scratch
        .book
        .update_conversation(&local, &of(json!({"conversation": id, "title": "Mine"})))
        .unwrap();
    scratch.claude(
        "s1",
        &[
            user(1, "hello"),
            reply(2, "hi"),
            user(3, "more"),
            json!({"type": "custom-title", "customTitle": "Theirs"}),
        ],
    );
    let report = scratch.book.absorb(&of(json!({"source": "claude", "rebuild": true}))).unwrap();
    assert_eq!((report.rebuilt, report.not_rebuilt[0].reason), (0, NotRebuiltReason::LockedIn));
    assert_eq!(
        scratch.sql("SELECT body FROM messages ORDER BY seq"),
        ["hello", "hi", "a note", "more"]
    );
    assert_eq!(scratch.sql("SELECT title FROM conversations"), ["Mine"]);
    assert_eq!(
        kind(scratch.book.bind_session(&of(json!({"conversation": id, "session": "s2"})))),
        Conflict
    );
}

#[test]
fn an_agents_name_is_plain_and_the_rest_of_the_line_leads_its_arguments() {
    let mut scratch = Scratch::new();
    start(&mut scratch, json!({"arguments": ["--old"]}));
    start(&mut scratch, json!({"agent": "my_agent-2 --say 'a b'", "arguments": ["-v"]}));
    start(&mut scratch, json!({}));
    start(&mut scratch, json!({"agent": "codex --old"}));
    assert_eq!(
        scratch.book.recent_arguments().unwrap(),
        [vec!["--old"], vec!["--say", "a b", "-v"]]
    );
    for agent in ["", "/bin/sh", "a;b", "$(x)", "-rf", "é", "a 'b"] {
        let options = of(json!({"agent": agent, "project": "~/app"}));
        assert_eq!(
            kind(scratch.book.start_conversation(&Caller::local(), &options)),
            InvalidArgument,
            "{agent}"
        );
    }

    scratch.write("../elsewhere/file", "");
    let outside = of(json!({"agent": "claude", "project": "~/../elsewhere"}));
    assert_eq!(kind(scratch.book.start_conversation(&remote(), &outside)), Refused);
    scratch
        .book
        .register_project(
            &Caller::local(),
            &of(json!({"path": "~/../elsewhere", "collection": "work"})),
        )
        .unwrap();
    let id = scratch.book.start_conversation(&remote(), &outside).unwrap().id;
    assert_eq!(
        scratch.sql(&format!("SELECT collection FROM conversations WHERE id = '{id}'")),
        ["work"]
    );
}

#[test]
fn utilities_are_listed_by_base_name_and_closed_to_agents() {
    let mut scratch = Scratch::new();
    let own = start(&mut scratch, json!({}));
    let book = &mut scratch.book;
    let run = |program: &str| of(json!({"command": [program, "-d"], "project": "~/app"}));
    let ids = ["htop", "lazygit", "/usr/bin/htop"]
        .map(|program| book.start_utility(&Caller::local(), &run(program)).unwrap().id);
    assert_eq!(book.recent_utilities().unwrap(), ["htop", "lazygit"]);
    assert!(book.recent_arguments().unwrap().is_empty());

    let (_, agent) = agent(book, &own);
    assert_eq!(kind(book.start_utility(&agent, &run("sh"))), Refused);
    for running in [true, false] {
        assert_eq!(
            kind(book.revive(
                &agent,
                &of(json!({"conversation": ids[0], "running": running, "prompt": "ls"}))
            )),
            Refused
        );
    }
    assert_eq!(
        kind(book.mint_agent_token(&Caller::local(), &of(json!({"conversation": ids[0]})))),
        InvalidArgument
    );
}

#[test]
fn a_revival_resumes_heals_or_continues_in_a_twin() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({"session": "s9"}));
    for (running, outcome) in [(false, Outcome::Revived), (true, Outcome::AlreadyRunning)] {
        scratch
            .book
            .update_conversation(
                &Caller::local(),
                &of(json!({"conversation": id, "status": "ended"})),
            )
            .unwrap();
        let revival = revive(
            &mut scratch,
            &id,
            json!({"running": running, "agent": "claude", "prompt": "go on"}),
        );
        let state = revival.conversation;
        assert_eq!(
            (revival.outcome, &state.id, state.status, state.session.as_deref()),
            (outcome, &id, Some(Status::Active), Some("s9"))
        );
        assert_eq!(revival.prompt.unwrap().seq, 1 + u64::from(running));
    }
    let twin = revive(&mut scratch, &id, json!({"agent": "codex"}));
    assert_eq!(
        (twin.outcome, &*twin.conversation.agent, twin.conversation.continues),
        (Outcome::Continued, "codex", Some(id))
    );

    let original = absorbed(&mut scratch);
    let twin = revive(&mut scratch, &original, json!({"prompt": "and then"})).conversation;
    assert_eq!(
        (&*twin.agent, twin.project.as_deref(), twin.session),
        ("claude", Some("/work/app"), None)
    );
    assert_eq!(
        scratch.sql("SELECT conversation_id, re FROM messages WHERE body = 'and then'"),
        [format!("{}|{original}:2", twin.id)]
    );
}

#[test]
fn an_operation_by_name_takes_its_caller_among_the_options() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({}));
    let (_, phone) = device(&mut scratch.book, &Caller::local());
    let mut call = |name, options: Value| {
        scratch.book.call(name, &options.to_string(), &mut |_| std::ops::ControlFlow::Continue(()))
    };
    assert!(
        call("signal", json!({"conversation": id, "body": "a"}))
            .unwrap()
            .contains(r#""source":"local""#)
    );
    assert!(
        call("signal", json!({"conversation": id, "body": "a", "caller": phone}))
            .unwrap()
            .contains(r#""source":"web""#)
    );
    assert_eq!(
        kind(call("signal", json!({"conversation": id, "body": "a", "payload": []}))),
        InvalidArgument
    );
    assert_eq!(kind(call("mint_token", json!({}))), Refused);
}
