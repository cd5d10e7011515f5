//! The order of reading, which decides who holds what several logs share.

use foldhash::HashMap;

use super::classify::Candidate;
use crate::sources::Holds;

/// Longer than any real line of forks, and so only reached by logs that name each other.
const MAX_GENERATIONS: usize = 1000;

/// Puts each log after those it descends from, and otherwise oldest first.
///
/// A fork with no mark starts at the same moment as its original and is longer, so size breaks the tie.
pub(super) fn originals_first(candidates: &mut Vec<Candidate>) {
    let sessions: HashMap<_, _> = candidates
        .iter()
        .map(|candidate| (candidate.session.id.as_str(), &candidate.session))
        .collect();
    let ranks: Vec<_> = candidates
        .iter()
        .map(|candidate| {
            let line = std::iter::successors(Some(&candidate.session), |session| {
                sessions.get(session.parent.as_deref().or(session.forked_from.as_deref())?).copied()
            });
            let (began, generations) = line
                .take(MAX_GENERATIONS)
                .fold((None, 0), |(began, count), session| (session.began.max(began), count + 1));
            let log = &candidate.log;
            // The shards of an export go by name.
            let size = if log.holds == Holds::Session { log.stamp.size } else { 0 };
            (log.holds == Holds::Titles, began.unwrap_or(i64::MAX), generations, size)
        })
        .collect();
    let mut ranked: Vec<_> = ranks.into_iter().zip(std::mem::take(candidates)).collect();
    ranked.sort_unstable_by(|(a, one), (b, other)| {
        (a, &one.log.path, &one.log.part).cmp(&(b, &other.log.path, &other.log.part))
    });
    candidates.extend(ranked.into_iter().map(|(_, candidate)| candidate));
}
