//! Lays out a conversation whose edits and retries have made it a tree.

/// A node's parent, and its time.
pub(super) type Link = (Option<usize>, Option<i64>);

/// Every node, each after its parent, with the branch on screen last so that the conversation ends as it was left.
///
/// That branch leads to `current`, or else to the newest leaf. A cycle is cut, which changes `links`.
pub(super) fn order(links: &mut [Link], current: Option<usize>) -> Vec<usize> {
    let mut reached_from = vec![None; links.len()];
    for start in current.into_iter().chain((0..links.len()).rev()) {
        let mut at = start;
        while reached_from[at].is_none() {
            reached_from[at] = Some(start);
            match links[at].0 {
                Some(parent) if reached_from[parent] == Some(start) => links[at].0 = None,
                Some(parent) => at = parent,
                None => {}
            }
        }
    }

    let mut is_leaf = vec![true; links.len()];
    links.iter().filter_map(|(parent, _)| *parent).for_each(|parent| is_leaf[parent] = false);
    let newest = || (0..links.len()).filter(|&at| is_leaf[at]).max_by_key(|&at| links[at].1);
    let mut on_screen = vec![false; links.len()];
    std::iter::successors(current.or_else(newest), |&at| links[at].0)
        .for_each(|at| on_screen[at] = true);

    // Siblings lie together here. Time orders only them, since a child can be older than its parent.
    let mut siblings: Vec<_> = (0..links.len()).collect();
    siblings.sort_by_key(|&at| (links[at].0, on_screen[at], links[at].1));
    let children = |parent: Option<usize>| {
        let first = siblings.partition_point(|&at| links[at].0 < parent);
        let end = siblings.partition_point(|&at| links[at].0 <= parent);
        siblings[first..end].iter().rev().copied()
    };
    let (mut order, mut waiting) =
        (Vec::with_capacity(links.len()), Vec::from_iter(children(None)));
    while let Some(at) = waiting.pop() {
        order.push(at);
        waiting.extend(children(Some(at)));
    }
    order
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_links_give_each_node_once_and_after_its_parent(
            mut links in prop::collection::vec((prop::option::of(0..12usize), prop::option::of(0..4i64)), 12),
            current in prop::option::of(0..12usize),
        ) {
            let order = order(&mut links, current);
            prop_assert_eq!(order.len(), links.len());
            for (place, &at) in order.iter().enumerate() {
                prop_assert!(!order[..place].contains(&at));
                prop_assert!(links[at].0.is_none_or(|parent| order[..place].contains(&parent)));
            }
        }
    }
}
