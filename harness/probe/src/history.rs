//! All that one launch was sent, and what came of it. It is only appended to.

use std::rc::Rc;

use crate::call::{Call, Step};
use crate::driver::{Blocked, Broken, Loss, Usage};
use crate::files::FileChanges;
use crate::outcome::Outcome;

/// Older outcomes are let go once their replies come to this many bytes. The steps all stay.
const KEPT_BYTES: usize = 1 << 20;

pub(crate) struct Entry {
    pub step: Rc<Step>,
    pub outcomes: Vec<Rc<Outcome>>,
    pub effects: Effects,
}

/// What else happened during a step.
#[derive(Default)]
pub(crate) struct Effects {
    /// What the wire rules saw.
    pub broken: Vec<Broken>,
    pub loss: Option<Loss>,
    /// What the sandbox refused the server, apart from what the tool is known to do without.
    pub blocked: Vec<Blocked>,
    /// What the server held before and after a pause.
    pub usage: Option<(Usage, Usage)>,
    /// `None` where the files were not looked at.
    pub files: Option<FileChanges>,
}

#[derive(Default)]
pub(crate) struct History {
    entries: Vec<Entry>,
    /// The first entry that still has its outcomes.
    oldest_whole: usize,
    kept_bytes: usize,
}

impl Entry {
    fn size(&self) -> usize {
        let replies = self.outcomes.iter().map(|it| &it.reply);
        replies.map(|reply| reply.size.min(KEPT_BYTES / 8)).sum()
    }

    /// The outcome, if the step had one call.
    pub(crate) fn only(&self) -> Option<&Outcome> {
        Some(self.outcomes.first().filter(|it| !it.is_together)?)
    }

    /// The outcome, if it would say what the store holds were it a reader's.
    pub(crate) fn reading(&self) -> Option<&Outcome> {
        let whole = self.only().filter(|it| !it.reply.is_partial);
        whole.filter(|it| (it.is_accepted() || it.is_declined()) && !self.step.is_cancelled())
    }
}

impl History {
    pub(crate) fn append(&mut self, entry: Entry) {
        while self.kept_bytes > KEPT_BYTES {
            let oldest = &mut self.entries[self.oldest_whole];
            self.kept_bytes -= oldest.size();
            oldest.outcomes.clear();
            self.oldest_whole += 1;
        }
        self.kept_bytes += entry.size();
        self.entries.push(entry);
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The latest first.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        let entries = self.entries[self.oldest_whole..].iter().rev();
        entries.flat_map(|entry| entry.outcomes.iter().rev().map(|it| &**it))
    }

    /// The latest first, of those that have calls.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        let steps = self.entries.iter().rev().map(|entry| &*entry.step);
        steps.filter(|step| !step.calls().is_empty())
    }

    /// The latest step's first.
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps().flat_map(Step::calls)
    }
}
