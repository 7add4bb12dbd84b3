//! What several calls show together. Each claim is a function of their outcomes alone, so that a
//! replay is judged exactly as the first run was.

mod arguments;
mod overlap;
mod records;

use std::rc::Rc;

use super::call::Outcome;
use super::fault::Judged;

pub(super) use arguments::lists;
pub(super) use overlap::NOTICEABLE;
pub(super) use records::marks;

/// Each variant says which calls it takes, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// Any one call.
    Reply,
    /// Without `arguments`; with `{}`.
    Omitted,
    /// Loose calls and the calls that they stand for, in any order.
    Loose,
    /// With a small limit; with a large one.
    Limit,
    /// With a filter; without it. `is_member` if records are created with an argument of that name.
    Filter { is_member: bool },
    /// A create; a read of what it made.
    Readable,
    /// A list; several creates; the list.
    Listed,
    /// A create; a read; an update; the read.
    Updated,
    /// A create; a read; the delete of that record; the read.
    Deleted,
    /// A create; a read; the delete of another record; the read.
    Spared,
    /// A create; a read; the read after a restart.
    Persisted,
    /// A read; an update or a delete; the read; the read after a restart.
    ChangePersisted,
    /// Calls that a ping followed.
    Responsive,
    /// A cancelled call. It must go unanswered where `is_binding`.
    Cancelled { is_binding: bool },
    /// A cancelled call; the same call again.
    Recovered,
    /// A create alone; a read of it; then each of several creates at once, followed by a read of that.
    WriteKept,
    /// Five readings, each after a write that ran alone; then all writes. Those beyond five ran together, before the fourth.
    CountKept,
    /// A call alone; then several at once, each with words of its own.
    OwnEcho,
    /// Two reads; the same two at once; the same two again.
    OwnResult,
}

impl Claim {
    /// Nothing, if the calls did not come out in a way that lets it judge.
    pub(super) fn judge(self, outcomes: &[Rc<Outcome>]) -> Vec<Judged> {
        let judged = match (self, outcomes) {
            (Self::Reply, [call]) => return super::judge::judge(call),
            (Self::Omitted, [omitted, empty]) => arguments::omitted(omitted, empty),
            (Self::Loose, _) => arguments::loose(outcomes),
            (Self::Limit, [small, large]) => arguments::limit(small, large),
            (Self::Filter { is_member }, [filtered, all]) => arguments::filter(filtered, all)
                .or_else(|| arguments::filter_of_text(filtered, all).filter(|_| is_member)),
            (Self::Readable, [create, read]) => {
                let both = [
                    records::readable(create, read),
                    records::intact(create, read),
                ];
                return both.into_iter().flatten().collect();
            }
            (Self::Listed, [before, creates @ .., after]) => {
                records::listed(before, creates, after)
            }
            (Self::Updated, [create, before, update, after]) => {
                records::updated(create, before, update, after)
            }
            (Self::Deleted, [create, before, delete, after]) => {
                records::deleted(create, before, delete, after)
            }
            (Self::Spared, [create, before, delete, after]) => {
                records::spared(create, before, delete, after)
            }
            (Self::Persisted, [create, before, after]) => records::persisted(create, before, after),
            (Self::ChangePersisted, [old, change, new, after]) => {
                records::change_persisted(old, change, new, after)
            }
            (Self::Recovered, [cancelled, next]) => overlap::recovered(cancelled, next),
            (Self::Responsive, _) => overlap::responsive(outcomes),
            (Self::Cancelled { is_binding }, [call]) => overlap::cancelled(call, is_binding),
            (Self::WriteKept, [alone, seen, pairs @ ..]) => overlap::write_kept(alone, seen, pairs),
            (Self::CountKept, _) => overlap::count_kept(outcomes),
            (Self::OwnEcho, [alone, together @ ..]) => overlap::own_echo(alone, together),
            (Self::OwnResult, _) => overlap::own_result(outcomes),
            _ => None,
        };
        Vec::from_iter(judged)
    }
}
