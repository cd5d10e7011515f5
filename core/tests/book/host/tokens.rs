use serde_json::json;
use tallybook::ErrorKind::{Conflict, InvalidArgument, NotFound, Refused, Timeout};
use tallybook::host::{Caller, Presence, Rotation, Secret};
use tallybook::{Book, ErrorKind};

use super::{agent, device, holder, kind, mint, moment, of, present, set_clock, start};
use crate::support::Scratch;

fn unasked(question: &str) -> Presence {
    panic!("asked: {question}")
}

fn replacement(book: &mut Book, caller: &Caller) -> (Secret, u64) {
    match book.rotate_token(caller, Some(&mut unasked)).unwrap() {
        Rotation::Pending { token, replaced, .. } => (token, replaced),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_token_is_in_no_file_list_error_or_debug_output() {
    let mut scratch = Scratch::new();
    let (book, local) = (&mut scratch.book, Caller::local());
    let minted = mint(book, &local);
    holder(book, &minted.token).unwrap();
    let text = minted.token.expose();
    let mut shown = format!("{minted:?} {:?}", book.tokens(&local).unwrap());
    shown += &book.adopt_tokens(&of(json!({"hashes": text}))).unwrap_err().to_string();
    shown += &book.revoke_token(&local, &of(json!({"id": text})), None).unwrap_err().to_string();
    for file in std::fs::read_dir(book.path().parent().unwrap()).unwrap() {
        shown += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(shown.contains(&minted.id) && !shown.contains(&text[3..]));
}

#[test]
fn the_account_must_pass_the_gate_and_an_agent_is_refused_unasked() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({}));
    let (book, local) = (&mut scratch.book, Caller::local());
    let ((token, phone), (_, agent)) = (device(book, &local), agent(book, &id));
    let mut steps = |caller: &Caller, gate: Option<fn(&str) -> Presence>| -> [ErrorKind; 4] {
        let mut gates = [gate; 4];
        let [a, b, c, d] = gates.each_mut().map(|gate| gate.as_mut().map(|gate| gate as _));
        [
            kind(book.mint_token(caller, &of(json!({})), a)),
            kind(book.mint_remote_token(caller, b)),
            kind(book.revoke_token(caller, &of(json!({"id": phone.id})), c)),
            kind(book.rotate_token(caller, d)),
        ]
    };
    assert_eq!(steps(&local, None), [Refused; 4]);
    assert_eq!(steps(&local, Some(|_| Presence::Declined)), [Refused; 4]);
    assert_eq!(steps(&local, Some(|_| Presence::Busy)), [Conflict; 4]);
    assert_eq!(steps(&local, Some(|_| Presence::Throttled)), [Timeout; 4]);
    assert_eq!(steps(&agent, Some(unasked)), [Refused; 4]);
    assert!(holder(book, &token).is_some());

    book.mint_token(&phone, &of(json!({})), Some(&mut unasked)).unwrap();
    book.revoke_token(&local, &of(json!({"id": agent.id})), Some(&mut unasked)).unwrap();
    let mut question = String::new();
    let mut gate = |asked: &str| {
        question = asked.to_owned();
        Presence::Confirmed
    };
    book.mint_token(&local, &of(json!({"label": "a\n\u{1b}[2Jb"})), Some(&mut gate)).unwrap();
    assert!(question.contains("add a device") && !question.contains(char::is_control));
}

#[test]
fn an_unused_token_lapses_and_a_used_one_shows_where_it_was_seen() {
    let (mut scratch, local) = (Scratch::new(), Caller::local());
    set_clock(&mut scratch, 0);
    let [used, unused] = [(); 2].map(|()| mint(&mut scratch.book, &local));
    assert_eq!(unused.expires_at, Some(moment(900)));
    set_clock(&mut scratch, 899);
    let safari = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Version/18.0 Mobile/15E148 Safari/604.1";
    present(
        &mut scratch.book,
        &used.token,
        json!({"peer": {"address": "192.0.2.1"}, "user_agent": safari}),
    );
    assert_eq!(scratch.book.tokens(&local).unwrap()[1].elsewhere_at, None);
    set_clock(&mut scratch, 900);
    assert_eq!(holder(&mut scratch.book, &unused.token), None);
    let phone = holder(&mut scratch.book, &used.token).unwrap();

    let [machine, seen] = &scratch.book.tokens(&phone).unwrap()[..] else {
        panic!("two rows are live")
    };
    assert_eq!(
        (&*machine.id, machine.current, seen.current, seen.expires_at),
        ("local", false, true, None)
    );
    assert_eq!(
        (seen.device.as_deref(), seen.address.as_deref()),
        (Some("Safari on iPhone"), Some("127.0.0.1"))
    );
    assert_eq!((seen.last_used_at, seen.elsewhere_at), (Some(moment(900)), Some(moment(900))));
}

#[test]
fn revoking_takes_only_the_chosen_descendants() {
    let mut scratch = Scratch::new();
    let conversation = start(&mut scratch, json!({}));
    let (book, local) = (&mut scratch.book, Caller::local());
    let (_, laptop) = device(book, &local);
    let (_, lost) = device(book, &local);
    let (_, child) = device(book, &lost);
    let (_, kept) = device(book, &lost);
    let (_, grandchild) = device(book, &child);
    let (pending, _) = replacement(book, &lost);
    for (caller, options, refusal) in [
        (&local, json!({"id": "local"}), InvalidArgument),
        (&local, json!({"id": "unknown"}), NotFound),
        (&local, json!({"id": lost.id, "also": [laptop.id]}), InvalidArgument),
        (&lost, json!({"id": lost.id}), Conflict),
        (&child, json!({"id": lost.id, "also": [child.id]}), Conflict),
    ] {
        assert_eq!(kind(book.revoke_token(caller, &of(options), Some(&mut unasked))), refusal);
    }
    book.revoke_token(&laptop, &of(json!({"id": child.id})), None).unwrap();
    book.revoke_token(&laptop, &of(json!({"id": lost.id, "also": [grandchild.id]})), None).unwrap();
    assert_eq!(
        [&laptop, &kept, &lost, &grandchild].map(|one| book.is_live(one).unwrap()),
        [true, true, false, false]
    );
    assert_eq!(holder(book, &pending), None);
    assert_eq!(
        kind(book.signal(&lost, &of(json!({"conversation": conversation, "body": "still here"})))),
        Refused
    );
    assert_eq!(kind(book.mint_token(&lost, &of(json!({})), None)), Refused);
}

#[test]
fn a_rotated_token_works_until_its_replacement_is_used() {
    let mut scratch = Scratch::new();
    let id = start(&mut scratch, json!({}));
    let (book, local) = (&mut scratch.book, Caller::local());
    let (old, phone) = device(book, &local);
    let ((_, child), (agent_token, _)) = (device(book, &phone), agent(book, &id));
    let ((void, none), (new, one)) = (replacement(book, &phone), replacement(book, &phone));
    assert_eq!((none, one, holder(book, &void), holder(book, &old).is_some()), (0, 1, None, true));
    assert_eq!(json!(present(book, &new, json!({})))["retired"], phone.id);
    assert_eq!(
        (holder(book, &old), json!(present(book, &new, json!({})))["retired"].is_null()),
        (None, true)
    );
    let phone = holder(book, &new).unwrap();
    assert_eq!(
        book.tokens(&phone).unwrap().iter().find(|token| token.current).unwrap().descendants,
        [child.id]
    );

    let (pending, _) = replacement(book, &phone);
    let rotation = book.rotate_token(&local, Some(&mut |_| Presence::Confirmed)).unwrap();
    assert_eq!(json!(rotation), json!({"signed_out": 2, "replaced": 1}));
    assert_eq!(
        [&new, &pending, &agent_token].map(|token| holder(book, token).is_some()),
        [false, false, true]
    );
}

#[test]
fn a_hash_is_adopted_once_ever() {
    let (here, mut there) = (Scratch::new(), Scratch::new());
    let remote =
        here.book.mint_remote_token(&Caller::local(), Some(&mut |_| Presence::Confirmed)).unwrap();
    assert_eq!(here.book.tokens(&Caller::local()).unwrap().len(), 1);
    let abc = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
    let (book, hashes) =
        (&mut there.book, of(json!({"hashes": format!("{}, {abc},\n", remote.hash)})));
    assert_eq!(
        kind(book.adopt_tokens(&of(json!({"hashes": format!("{abc},{}", &abc[1..])})))),
        InvalidArgument
    );
    assert_eq!(book.adopt_tokens(&hashes).unwrap(), 2);
    let (one, other) =
        (holder(book, &remote.token).unwrap(), holder(book, &"abc".to_owned().into()).unwrap());
    book.revoke_token(&other, &of(json!({"id": one.id})), None).unwrap();
    assert_eq!((book.adopt_tokens(&hashes).unwrap(), holder(book, &remote.token)), (0, None));
}

#[test]
fn forgetting_a_conversation_revokes_its_agents_token_alone() {
    let mut scratch = Scratch::new();
    let ids = [(); 2].map(|()| start(&mut scratch, json!({})));
    let book = &mut scratch.book;
    let tokens = ids.each_ref().map(|id| agent(book, id).0);
    book.forget(&of(json!({"conversation": ids[0]}))).unwrap();
    assert_eq!(tokens.map(|token| holder(book, &token).is_some()), [false, true]);
}
