use tallybook::history::Cost;

use super::*;
use crate::support::claude::*;
use crate::support::with;

fn three_sessions() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.claude("s1", &[user(1, "First café"), reply(2, "a")]);
    scratch.claude("s1/subagents/agent-a", &[user(3, "Brief"), reply(4, "b")]);
    let unknown = with(reply(6, "c"), json!({"message": {"model": "new-model"}}));
    scratch.claude("s2", &[user(5, "Second"), unknown]);
    scratch.claude("s3", &[user(90_000, "Third"), reply(90_001, "d")]);
    absorb_into(&mut scratch, "home");
    scratch
}

fn titles(scratch: &Scratch, asked: Value) -> Vec<String> {
    let listing = scratch.book.list(&options(asked)).unwrap();
    listing.conversations.into_iter().map(|one| one.title.unwrap()).collect()
}

fn dollars(cost: &Cost) -> String {
    format!("{:?} {}", cost.cost_usd.map(|amount| amount.to_string()), cost.unpriced)
}

#[test]
fn the_newest_comes_first_and_costs_include_subagents() {
    let listing = three_sessions().book.list(&options(json!({"subagents": true}))).unwrap();
    let costs: Vec<_> = listing.conversations.iter().map(|one| dollars(&one.cost)).collect();
    assert_eq!(costs, ["Some(\"0.0045\") 0", "None 1", "Some(\"0.0045\") 0", "Some(\"0.009\") 0"]);
    let [.., subagent, first] = &listing.conversations[..] else { panic!() };
    assert_eq!(subagent.parent_id.as_ref(), Some(&first.id));
    assert_eq!((first.project.as_deref(), first.messages), (Some("/work/app"), 2));
}

#[test]
fn lists_are_filtered_and_paged() {
    let scratch = three_sessions();
    assert_eq!(titles(&scratch, json!({"title": "CAFE"})), ["First café"]);
    assert_eq!(titles(&scratch, json!({"since": "2026-06-02"})), ["Third"]);
    let page = scratch.book.list(&options(json!({"limit": 2}))).unwrap();
    assert_eq!(titles(&scratch, json!({"after": page.next})), ["First café"]);
    assert_eq!(scratch.book.list(&options(json!({"limit": 3}))).unwrap().next, None);
    assert!(scratch.book.list(&options(json!({"after": "x"}))).is_err());
}

#[test]
fn an_archived_conversation_is_only_left_out_of_lists() {
    let mut scratch = three_sessions();
    assert!(scratch.book.archive(&options(json!({"conversation": "s3"}))).unwrap().archived);
    assert_eq!(titles(&scratch, json!({})), ["Second", "First café"]);
    assert_eq!(titles(&scratch, json!({"archived": true})).len(), 3);
    assert_eq!(hits(&scratch, "third").len(), 1);
    let home = &scratch.book.collections().unwrap()[0];
    assert_eq!((home.conversations, home.archived, home.messages), (4, 1, 8));
    assert_eq!(dollars(&home.cost), "Some(\"0.0135\") 1");
    scratch.book.archive(&options(json!({"conversation": "s3", "archived": false}))).unwrap();
    assert_eq!(titles(&scratch, json!({})).len(), 3);
}
