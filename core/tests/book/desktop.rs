//! Claude Desktop's tasks, each of which is on disk twice.

use std::path::PathBuf;

use serde_json::{Value, json};
use tallybook::absorb::Added;

use crate::support::claude::{call, reply, result, user};
use crate::support::{SONNET, Scratch, at, id, lines, with};

const TASK: &str = "AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude/local-agent-mode-sessions/org/account/local_1";

fn describe(scratch: &Scratch, title: &str) {
    let about = json!({"cliSessionId": "run", "title": title, "cwd": "/sessions/otter", "userSelectedFolders": ["/work/app"]});
    scratch.write(format!("{TASK}.json"), about.to_string());
}

fn transcript(scratch: &Scratch, name: &str, records: &[Value]) -> PathBuf {
    scratch.write(format!("{TASK}/.claude/projects/-sessions-otter/{name}.jsonl"), lines(records))
}

/// The audit log's copy of a record: another uuid, and the output count from the start of the stream.
fn audited(record: &Value) -> Value {
    let mut message = record["message"].clone();
    if message["usage"].is_object() {
        message = with(message, json!({"usage": {"output_tokens": 1}, "stop_reason": null}));
    }
    json!({"type": record["type"], "uuid": id("audit", &record["uuid"]), "session_id": "run", "message": message, "_audit_timestamp": record["timestamp"]})
}

fn audit(scratch: &Scratch, records: &[Value]) {
    scratch.write(format!("{TASK}/audit.jsonl"), lines(records));
}

fn totals(second: i64, input: u64, output: u64) -> Value {
    let usage = json!({format!("{SONNET}[1m]"): {"inputTokens": input, "outputTokens": output}});
    json!({"type": "result", "session_id": "run", "modelUsage": usage, "_audit_timestamp": at(second)})
}

#[test]
fn the_two_copies_count_once_in_any_order_and_after_a_purge() {
    let records = [user(1, "list"), call(2, "ls"), result(3, 2, "a.txt"), reply(4, "One file.")];
    let mut copy: Vec<_> = records.iter().map(audited).chain([totals(5, 2000, 200)]).collect();
    copy[0]["session_id"] = "not yet known".into();
    for steps in [
        &["audit transcript"][..],
        &["audit", "transcript"],
        &["transcript", "purge audit"],
        &["audit"],
    ] {
        let mut scratch = Scratch::new();
        describe(&scratch, "Listing");
        for step in steps {
            if step.contains("transcript") {
                transcript(&scratch, "run", &records);
            }
            if step.contains("purge") {
                std::fs::remove_dir_all(scratch.path(TASK).join(".claude")).unwrap();
            }
            if step.contains("audit") {
                audit(&scratch, &copy);
            }
            scratch.absorb();
        }
        assert_eq!(
            scratch.sql("SELECT session_id, title, project FROM conversations"),
            ["local_1|Listing|/work/app"]
        );
        assert_eq!(scratch.sql("SELECT body FROM messages"), ["list", "One file."], "{steps:?}");
        assert_eq!(scratch.sql("SELECT name, failed FROM tool_calls"), ["Bash|0"], "{steps:?}");
        assert_eq!(scratch.dollars(), "0.009", "{steps:?}");
    }
}

#[test]
fn an_echo_is_dropped_and_a_lone_replay_is_kept() {
    let mut scratch = Scratch::new();
    let replay = |second, text| with(audited(&user(second, text)), json!({"isReplay": true}));
    let upload =
        "<uploaded_files>\n<file><file_path>/a.pdf</file_path></file>\n</uploaded_files>\n\nread";
    audit(
        &scratch,
        &[
            audited(&user(1, upload)),
            replay(2, upload),
            audited(&reply(3, "ok")),
            replay(4, "more"),
        ],
    );
    scratch.absorb();
    assert_eq!(
        scratch.sql("SELECT body FROM messages"),
        ["Attached: `/a.pdf`\n\nread", "ok", "more"]
    );
}

#[test]
fn results_are_running_totals_that_restart_with_the_process() {
    let mut scratch = Scratch::new();
    let turn = |second| audited(&reply(second, "ok"));
    audit(
        &scratch,
        &[
            turn(1),
            totals(2, 1000, 100),
            turn(3),
            totals(4, 2000, 200),
            turn(5),
            totals(6, 1000, 100),
        ],
    );
    assert_eq!(scratch.dollars(), "0.0135");
}

#[test]
fn subagents_of_either_copy_hang_from_the_task() {
    let mut scratch = Scratch::new();
    transcript(&scratch, "run", &[user(1, "go")]);
    transcript(
        &scratch,
        "run/subagents/agent-a",
        &[with(reply(2, "found"), json!({"sessionId": "run"}))],
    );
    let inline = |record, run| {
        with(audited(&record), json!({"parent_tool_use_id": "toolu_1", "session_id": run}))
    };
    audit(&scratch, &[inline(reply(2, "found"), "run"), inline(reply(9, "later"), "purged")]);
    scratch.absorb();
    let children = "SELECT m.body FROM messages m JOIN conversations c ON c.id = m.conversation_id
        JOIN conversations p ON p.id = c.parent_id WHERE p.session_id = 'local_1' ORDER BY m.time";
    assert_eq!(scratch.sql(children), ["found", "later"]);
}

#[test]
fn a_title_changes_alone_and_other_files_are_no_conversation() {
    let mut scratch = Scratch::new();
    describe(&scratch, "First");
    transcript(&scratch, "run", &[user(1, "go")]);
    scratch.write(
        format!("{TASK}/outputs/audit.jsonl"),
        lines(&[user(2, "the person's own file"), reply(3, "x")]),
    );
    scratch.write(
        format!("{TASK}2/audit.jsonl"),
        lines(&[json!({"type": "system", "subtype": "init"})]),
    );
    scratch.absorb();
    describe(&scratch, "Second");
    assert_eq!(scratch.absorb().added, Added::default());
    assert_eq!(scratch.sql("SELECT title FROM conversations"), ["Second"]);
}
