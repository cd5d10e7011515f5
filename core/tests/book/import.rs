//! What an import makes of Claude Code's transcripts, and the rules that hold for every source.

use std::fs;
use std::ops::ControlFlow;

use serde_json::{Value, json};
use tallybook::absorb::{AbsorbOptions, Event, NotRebuiltReason};
use tallybook::{ErrorKind, ProblemKind};

use crate::support::claude::{call, record, reply, result, user};
use crate::support::{Scratch, append, at, id, lines, with};

const SAID: &str = "SELECT c.session_id, m.seq, m.role, m.body FROM messages m JOIN conversations c ON c.id = m.conversation_id ORDER BY 1, 2";
const LINKS: &str = "SELECT m.body, r.body FROM messages m JOIN messages r ON r.conversation_id || ':' || r.seq = m.re ORDER BY 1";

fn options(change: impl FnOnce(&mut AbsorbOptions)) -> AbsorbOptions {
    let mut options = AbsorbOptions::new("claude");
    change(&mut options);
    options
}

fn image() -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGVsbG8="}})
}

/// Enough bytes that a log keeps its place and is resumed.
fn ballast() -> Value {
    json!({"type": "file-history-snapshot", "snapshot": "x".repeat(80_000)})
}

#[test]
fn a_fork_lands_as_its_new_messages_and_a_pure_copy_as_nothing() {
    let mut scratch = Scratch::new();
    let history = [user(1, "one"), reply(2, "two")];
    let begun = |second| json!({"type": "queue-operation", "timestamp": at(second)});
    scratch.claude(
        "z-original",
        &[&history[..], &[user(90, "resumed, and at some length, so that it is the longest log")]]
            .concat(),
    );
    scratch.claude("a-fork", &[&[begun(10)], &history[..], &[user(11, "three")]].concat());
    scratch.claude("a-copy", &[&[begun(20)], &history[..]].concat());

    let planned = scratch.book.absorb(&options(|options| options.dry_run = true)).unwrap().added;
    assert_eq!(scratch.sql("SELECT count(*) FROM session"), ["0"]);
    assert_eq!(scratch.absorb().added, planned);
    assert_eq!((planned.conversations, planned.messages, planned.usage), (2, 4, 1));
    assert_eq!(
        scratch.sql(SAID)[..3],
        ["a-fork|1|operator|three", "z-original|1|operator|one", "z-original|2|assistant|two"]
    );
    assert_eq!(scratch.sql(LINKS), ["three|two"]);
    assert_eq!(scratch.absorb().sessions.unchanged, 3);
}

#[test]
fn a_message_that_a_newer_parser_finds_lands_at_the_tail() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[user(1, "first"), user(2, "missed"), reply(3, "last")]);
    scratch.absorb();
    // The book as a parser that could not read the second record would have left it.
    scratch.sql("DELETE FROM message WHERE seq = 2");
    scratch.sql("UPDATE message SET seq = 2 WHERE seq = 3");
    scratch.sql("UPDATE conversation SET last_seq = 2");
    scratch.sql("UPDATE cursor SET parser = 0");

    assert_eq!(scratch.book.survey().unwrap().stores[0].sessions.to_reread, 1);
    scratch.absorb();
    assert_eq!(scratch.sql("SELECT body FROM messages ORDER BY seq"), ["first", "last", "missed"]);
    assert_eq!(scratch.sql(LINKS), ["missed|first"]);
}

#[test]
fn a_result_in_a_later_run_completes_its_call() {
    let mut scratch = Scratch::new();
    let path = scratch.claude("s", &[user(1, "go"), ballast(), call(2, "make")]);
    scratch.absorb();
    let calls = "SELECT after_seq, name, subject, finished, failed, duration_ms FROM tool_calls";
    assert_eq!(scratch.sql(calls), ["1|Bash|make|0|0|NULL"]);

    append(
        &path,
        lines(&[
            with(result(5, 2, "no rule"), json!({"toolUseResult": {"exitCode": 2}})),
            reply(6, "done"),
        ]),
    );
    assert_eq!(scratch.absorb().added.messages, 1);
    assert_eq!(scratch.sql(calls), ["1|Bash|make|1|1|3000"]);
    assert_eq!(scratch.sql(LINKS), [""; 0]);
}

#[test]
fn user_records_are_told_apart() {
    let mut scratch = Scratch::new();
    let notice = format!(
        "<task-notification><tool-use-id>{}</tool-use-id><status>failed</status></task-notification>",
        id("toolu_", 2)
    );
    let queued = |second, mode: &str, prompt: &str| {
        with(
            record("attachment", second),
            json!({"attachment": {"type": "queued_command", "commandMode": mode, "prompt": prompt}}),
        )
    };
    let thinking = with(
        reply(10, ""),
        json!({"message": {"content": [{"type": "thinking", "thinking": "private"}]}}),
    );
    scratch.claude(
        "s",
        &[
            user(1, "<bash-input>ls</bash-input>"),
            call(2, "sleep 9"),
            user(3, notice.as_str()),
            queued(4, "task-notification", &notice),
            queued(5, "prompt", "also this"),
            queued(6, "unheard-of", "left out"),
            with(user(7, "expanded skill"), json!({"isMeta": true})),
            with(user(8, "earlier, in short"), json!({"isCompactSummary": true})),
            with(user(9, json!([image()])), json!({"isMeta": true})),
            thinking,
        ],
    );
    scratch.absorb();
    let said = [
        "s|1|operator|```sh\n$ ls\n```",
        "s|2|operator|also this",
        "s|3|harness|earlier, in short",
        "s|4|operator|(attachment)",
    ];
    assert_eq!(scratch.sql(SAID), said);
    assert_eq!(
        scratch.sql("SELECT n.name, n.failed FROM call n JOIN call p ON p.key = n.parent"),
        ["task-notification|1"; 2]
    );
}

#[cfg(unix)]
#[test]
fn images_become_private_payloads_once() {
    use std::os::unix::fs::PermissionsExt;
    let mut scratch = Scratch::new();
    let records = [
        user(1, json!([{"type": "text", "text": "look"}, image()])),
        call(2, "cat a.png"),
        result(3, 2, json!([image()])),
    ];
    scratch.claude("s", &records);
    scratch.claude("t", &records);
    assert_eq!(scratch.absorb().added.payloads, 2);

    let folder = scratch
        .book
        .path()
        .with_added_extension("payloads")
        .join(&scratch.sql("SELECT id FROM conversations")[0]);
    let files: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>(), [b"hello"]);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let book = scratch.book.path();
    assert_eq!(
        [&*files[0], book, &book.with_extension("db-wal"), &folder, book.parent().unwrap()]
            .map(mode),
        [0o600, 0o600, 0o600, 0o700, 0o700]
    );
}

#[cfg(unix)]
#[test]
fn spilled_output_is_read_only_from_the_store() {
    let mut scratch = Scratch::new();
    let secret = scratch.write("tool-results/secret.txt", "x".repeat(5000));
    let spilled =
        scratch.write(".claude/projects/-work-app/s/tool-results/b1.txt", "y".repeat(3000));
    std::os::unix::fs::symlink(&secret, spilled.with_file_name("link.txt")).unwrap();
    let named = [
        "/elsewhere/s/tool-results/b1.txt",
        secret.to_str().unwrap(),
        "s/tool-results/link.txt",
        "tool-results/../../../../../tool-results/secret.txt",
    ];
    let stub =
        |path| format!("<persisted-output>\nFull output saved to: {path}\n</persisted-output>");
    let records = (0..)
        .step_by(2)
        .zip(named)
        .flat_map(|(second, path)| [call(second, "big"), result(second + 1, second, stub(path))]);
    scratch.claude("s", &records.collect::<Vec<_>>());
    scratch.absorb();
    let stubs = named.map(|path| stub(path).len().to_string());
    assert_eq!(
        scratch.sql("SELECT output_length FROM call ORDER BY id"),
        ["3000", &stubs[1], &stubs[2], &stubs[3]]
    );
}

#[test]
fn titles_refresh_and_subagents_link_to_their_parent() {
    let mut scratch = Scratch::new();
    let path = scratch.claude("s", &[user(1, "Fix the pager\nplease"), reply(2, "ok")]);
    scratch
        .claude("s/subagents/agent-a", &[with(user(3, "Count lines"), json!({"sessionId": "s"}))]);
    scratch.absorb();
    let titles = "SELECT c.title, p.session_id FROM conversations c LEFT JOIN conversations p ON p.id = c.parent_id ORDER BY c.created";
    assert_eq!(scratch.sql(titles), ["Fix the pager|NULL", "Count lines|s"]);
    assert_eq!(scratch.sql("SELECT role FROM messages WHERE body = 'Count lines'"), ["harness"]);

    scratch.claude(
        "other",
        &[json!({"type": "summary", "summary": "From elsewhere", "leafUuid": id("", 2)})],
    );
    scratch.absorb();
    assert_eq!(scratch.sql(titles)[0], "From elsewhere|NULL");
    append(
        &path,
        lines(&[
            json!({"type": "custom-title", "customTitle": "Mine"}),
            json!({"type": "ai-title", "aiTitle": "Its"}),
        ]),
    );
    scratch.absorb();
    assert_eq!(scratch.sql(titles)[0], "Mine|NULL");
}

#[test]
fn collections_are_independent_and_a_stores_default_is_pinned() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[user(1, "one"), reply(2, "two")]);
    scratch.write(".claude.json", r#"{"oauthAccount": {"accountUuid": "first"}}"#);
    assert_eq!(scratch.absorb().collections, ["first"]);
    scratch.write(".claude.json", r#"{"oauthAccount": {"accountUuid": "second"}}"#);
    assert_eq!(scratch.absorb().added.messages, 0);

    let again = scratch
        .book
        .absorb(&options(|options| options.collection = Some("team".into())))
        .unwrap()
        .added;
    assert_eq!((again.messages, again.usage), (2, 0));
    scratch.write("backup/projects/p/s.jsonl", lines(&[user(1, "one"), user(0, "since purged")]));
    let copy =
        scratch.book.absorb(&options(|options| options.path = Some("~/backup".into()))).unwrap();
    assert_eq!((copy.collections, copy.added.messages), (vec!["first".to_owned()], 1));
}

#[test]
fn a_log_in_two_roots_has_a_cursor_in_each() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[user(1, "one")]);
    scratch.write(".config/claude/projects/-work-app/s.jsonl", lines(&[user(1, "one")]));
    assert_eq!(scratch.absorb().added.messages, 1);
    assert_eq!(scratch.absorb().sessions.unchanged, 2);
}

#[test]
fn a_message_and_a_call_may_share_an_id() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[with(user(1, "go"), json!({"uuid": id("toolu_", 2)})), call(2, "make")]);
    let planned = scratch.book.absorb(&options(|options| options.dry_run = true)).unwrap().added;
    assert_eq!((planned.messages, planned.tool_calls), (1, 1));
    assert_eq!(scratch.absorb().added, planned);
}

#[test]
fn filters_choose_sessions() {
    let mut scratch = Scratch::new();
    let elsewhere = |record| with(record, json!({"cwd": "/work/app2"}));
    scratch.claude("aa", &[ballast(), user(1, "named past the head")]);
    scratch.claude("bb", &[elsewhere(user(2, "elsewhere"))]);
    scratch.claude("bb/subagents/agent-a", &[elsewhere(user(3, "its subagent"))]);
    let old = scratch.claude("cc", &[elsewhere(user(4, "old"))]);
    fs::File::options().write(true).open(old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    let mut would_add = |change: fn(&mut AbsorbOptions)| {
        scratch
            .book
            .absorb(&AbsorbOptions { dry_run: true, ..options(change) })
            .unwrap()
            .added
            .conversations
    };
    assert_eq!(would_add(|options| options.project = Some("/work/app/".into())), 1);
    assert_eq!(would_add(|options| options.session = Some("b".into())), 2);
    assert_eq!(would_add(|options| options.since = Some("2w".into())), 3);
    assert_eq!(would_add(|_| {}), 4);
}

#[test]
fn only_a_live_conversation_of_the_same_agent_manages_a_session() {
    let mut scratch = Scratch::new();
    scratch.sql("INSERT INTO collection VALUES (9, 'host')");
    for (row, (session, kind, agent)) in (1..).zip([
        ("owned", "live", "claude"),
        ("guest", "external", "claude"),
        ("other", "live", "codex"),
    ]) {
        scratch.claude(session, &[reply(row, session)]);
        scratch.sql(&format!(
            "INSERT INTO session (id, source, name) VALUES ({row}, 'claude', '{session}')"
        ));
        scratch.sql(&format!("INSERT INTO conversation (id, public_id, collection, kind, source, created, updated) VALUES ({row}, {row}, 9, '{kind}', '{agent}', 0, 0)"));
        scratch.sql(&format!("INSERT INTO binding VALUES ({row}, {row})"));
    }
    scratch.claude("owned/subagents/agent-a", &[reply(9, "also owned")]);
    let surveyed = scratch.book.survey().unwrap().stores[0].sessions;
    let report = scratch.absorb();
    assert_eq!((surveyed, surveyed.managed, report.added.usage), (report.sessions, 2, 4));
    assert_eq!(scratch.sql("SELECT body FROM messages ORDER BY 1"), ["guest", "other"]);
}

#[test]
fn a_rebuild_renumbers_unless_that_would_lose_something() {
    let mut scratch = Scratch::new();
    scratch.claude("whole", &[user(1, "a"), reply(3, "c")]);
    scratch.claude("x-fork", &[user(1, "a"), reply(3, "c"), user(4, "forked")]);
    scratch.claude("cut", &[user(11, "kept"), user(12, "only in the book")]);
    scratch.claude("talked-in", &[user(21, "imported")]);
    scratch.absorb();
    scratch.claude("whole", &[user(1, "a"), user(2, "b"), reply(3, "c")]);
    scratch.claude("cut", &[user(11, "kept")]);
    scratch.sql("INSERT INTO message (conversation, seq, role, body) SELECT conversation, 2, 'operator', 'live' FROM message WHERE body = 'imported'");
    let ids = scratch.sql("SELECT id, created FROM conversations");

    let planned = scratch
        .book
        .absorb(&options(|options| (options.rebuild, options.dry_run) = (true, true)))
        .unwrap();
    let report = scratch.book.absorb(&options(|options| options.rebuild = true)).unwrap();
    assert_eq!(
        (planned.added, &planned.not_rebuilt, report.rebuilt),
        (report.added, &report.not_rebuilt, 2)
    );
    let reasons: Vec<_> = report.not_rebuilt.iter().map(|kept| kept.reason).collect();
    assert!(
        reasons.contains(&NotRebuiltReason::LockedIn)
            && reasons.contains(&NotRebuiltReason::LogIncomplete)
    );
    let bodies = "SELECT group_concat(body) FROM (SELECT body FROM messages m JOIN conversations c ON c.id = conversation_id ORDER BY session_id, seq)";
    assert_eq!(scratch.sql(bodies), ["kept,only in the book,imported,live,a,b,c,forked"]);
    assert_eq!(scratch.sql(LINKS), ["forked|c"]);
    assert_eq!(scratch.sql("SELECT id, created FROM conversations"), ids);
}

#[test]
fn bad_lines_lose_nothing_else() {
    let mut scratch = Scratch::new();
    let nulls = with(user(4, "nulls"), json!({"cwd": null, "timestamp": null, "isMeta": null}));
    let half = user(5, "half HALF").to_string().replace("HALF", "\\ud83d");
    let unfinished = user(7, "unfinished").to_string();
    let text = format!(
        "\u{feff}{}\r\n{}{}\n{{\"type\":\"new-kind\"}}\nnot json\n{nulls}\n{half}\n{{\"type\":\"user\",\"mess{}\n\n{}",
        user(1, "bom"),
        user(2, "two on"),
        user(3, "one line"),
        user(6, "after a crash"),
        &unfinished[..30],
    );
    let path = scratch.write(".claude/projects/p/s.jsonl", text);
    let problems: Vec<_> = scratch
        .absorb()
        .problems
        .iter()
        .map(|problem| (problem.kind, problem.line, problem.path.ends_with("s.jsonl")))
        .collect();
    assert_eq!(
        problems,
        [(ProblemKind::Damaged, Some(4), true), (ProblemKind::Damaged, Some(7), true)]
    );
    let bodies = "SELECT body FROM messages ORDER BY seq";
    assert_eq!(
        scratch.sql(bodies),
        ["bom", "two on", "one line", "nulls", "half \u{fffd}", "after a crash"]
    );
    append(&path, &unfinished[30..]);
    scratch.absorb();
    assert_eq!(scratch.sql(bodies).last().unwrap(), "unfinished");
}

#[test]
fn a_rewritten_log_is_read_from_its_start() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[ballast(), user(1, "old"), ballast()]);
    scratch.absorb();
    scratch.claude("s", &[ballast(), user(2, "new"), ballast()]);
    assert_eq!(scratch.absorb().added.messages, 1);
    scratch.claude("s", &[user(3, "longer"), ballast(), ballast(), ballast()]);
    assert_eq!(scratch.absorb().added.messages, 1);
}

#[test]
fn mistakes_are_refused_before_any_event() {
    let mut scratch = Scratch::new();
    let mut refusal = |options: AbsorbOptions| {
        scratch.book.absorb_with(&options, &mut |event| panic!("{event:?}")).unwrap_err()
    };
    assert_eq!(refusal(AbsorbOptions::new("clade")).kind(), ErrorKind::InvalidArgument);
    assert_eq!(
        refusal(options(|options| options.since = Some("soon".into()))).kind(),
        ErrorKind::InvalidArgument
    );
    assert_eq!(
        refusal(options(|options| options.session = Some(String::new()))).kind(),
        ErrorKind::InvalidArgument
    );
    let nowhere = refusal(AbsorbOptions::new("all")).to_string();
    assert!(nowhere.contains(".claude/projects") && nowhere.contains(".codex"), "{nowhere}");
}

#[test]
fn an_observer_hears_each_stage_and_can_cancel() {
    let mut scratch = Scratch::new();
    scratch.claude("s", &[user(1, "one")]);
    let mut stop = |event: &Event| {
        if matches!(event, Event::Progress { .. }) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert_eq!(
        scratch.book.absorb_with(&options(|_| {}), &mut stop).unwrap_err().kind(),
        ErrorKind::Cancelled
    );

    let mut events = Vec::new();
    let mut listen = |event: &Event| {
        events.push(event.clone());
        ControlFlow::Continue(())
    };
    let report = scratch.book.absorb_with(&options(|_| {}), &mut listen).unwrap();
    assert!(
        matches!(&events[..], [Event::Info { .. }, Event::Progress { done: 0, .. }, .., Event::Summary(summary)] if *summary == report)
    );
    assert_eq!(report.added.messages, 1);
}
