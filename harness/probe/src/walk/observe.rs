//! Reading the store before and after a write, which is how the model learns what the write did.

use std::rc::Rc;

use super::{Target, Walk};
use crate::call::{Call, CallId};
use crate::catalog::{Operation, Role};
use crate::executor::{Flow, tolerate};
use crate::generate::Variant;
use crate::options::Access;
use crate::outcome::Outcome;

/// A result that is larger is not read again and again.
const LARGEST_VIEW: usize = 1 << 20;

/// How much is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The record, with the readers that are known to show it.
    Record,
    /// Also a list of such records, and the record beside it.
    Neighbours,
    /// With readers that are not known to show it, too.
    Everything,
}

impl Walk<'_> {
    /// Whether it is worth reading after each write.
    pub(crate) fn is_view(&self, operation: &Operation) -> bool {
        let progress = self.of(operation);
        let is_cheap = progress.is_quick() && progress.row.largest < LARGEST_VIEW;
        let has_state = self.reads(operation) && !self.lessons(operation).is_stood_in;
        is_cheap && has_state && progress.row.stopped.is_none()
    }

    /// The reads that may show what `writer` does to the record of `about`, or to the store.
    pub(crate) fn views(
        &mut self,
        writer: &Operation,
        about: Option<CallId>,
        scope: Scope,
    ) -> Vec<Call> {
        let record = about.and_then(|write| self.pool.position(write));
        let maker = record.map(|at| self.pool.records[at].operation);
        let writers = [Some(writer.index), maker, self.recipe(writer).context];
        let (catalog, mut ranked) = (&self.run.catalog, Vec::new());
        for reader in &catalog.operations {
            let mut lessons = writers.iter().flatten().map(|it| &catalog.lessons[*it]);
            let is_known = lessons.any(|it| it.shown_by.contains(&reader.index));
            let is_list = self.recipe(reader).active_links().next().is_none();
            let may_show = scope == Scope::Everything && (!is_list || self.of(reader).works());
            if (is_known || may_show) && **reader != *writer && self.is_view(reader) {
                let is_related = catalog.are_related(reader, writer);
                // A search for the word that all records share is likely to find any.
                let finds_none = catalog.of(reader).finds.is_empty() && !reader.guess.searches;
                ranked.push((!is_known, !is_related, is_list, finds_none, reader.index));
            }
        }
        ranked.sort_unstable();
        // For lookups, and for lists.
        let is_wide = scope == Scope::Everything && self.access() != Access::Live;
        let mut room = if is_wide { [6, 6] } else { [3, 2] };
        let mut views: Vec<Call> = Vec::new();
        for (_, _, is_list, _, reader) in ranked {
            let has_lookup = views.iter().any(|it| !it.links.is_empty());
            let room = &mut room[usize::from(is_list)];
            if *room > 0 && !(is_list && has_lookup && scope == Scope::Record) {
                let view = self.read_of(&self.operation(reader), &Variant::default(), about);
                *room -= usize::from(view.is_some());
                views.extend(view);
            }
        }
        views
    }

    /// A call of `reader` about the record of this write, if it can name that.
    pub(crate) fn read_of(
        &mut self,
        reader: &Rc<Operation>,
        by: &Variant,
        about: Option<CallId>,
    ) -> Option<Call> {
        let record = about.and_then(|write| self.pool.position(write));
        self.fill(reader, &self.recipe(reader).with(by), by, record.as_slice())
    }

    pub(crate) async fn read(&mut self, views: &[Call]) -> Flow {
        for view in views {
            tolerate(self.call(view.clone()).await)?;
        }
        Ok(())
    }

    /// Reads those that have not been read since the last write.
    pub(crate) async fn refresh(&mut self, views: &[Call]) -> Flow {
        let mut stale = views.to_vec();
        stale.retain(|view| self.run.model.current(view).is_none());
        self.read(&stale).await
    }

    /// Sends it, and looks at the files before and after.
    pub(crate) async fn watch(&mut self, call: Call) -> Flow<Rc<Outcome>> {
        self.confirm().await?;
        self.run.watches_files = true;
        let outcome = self.call(call).await;
        self.run.watches_files = false;
        outcome
    }

    pub(crate) async fn write_and_read(
        &mut self,
        writer: &Rc<Operation>,
        by: &Variant,
        scope: Scope,
    ) -> Flow<Rc<Outcome>> {
        let call = self.build(writer, by, Target::Unused).await?;
        let mut views = self.views(writer, call.context, scope);
        if scope > Scope::Record {
            let beside = self.neighbour(writer, &call).await?;
            extend(&mut views, self.views(writer, beside, Scope::Record));
        }
        // Text that is only added needs no reading before it.
        let is_alone = scope == Scope::Record && call.links.is_empty();
        if !is_alone || self.role(writer) != Role::Create {
            self.refresh(&views).await?;
        }
        let outcome = self.call(call).await?;
        let mut after = Vec::new();
        if outcome.is_accepted() {
            after = self.views(writer, Some(outcome.id), scope);
        }
        if !is_alone {
            extend(&mut after, views);
        }
        self.read(&after).await?;
        Ok(outcome)
    }

    /// A record of the kind that the call makes or names, which it should leave alone.
    async fn neighbour(&mut self, writer: &Operation, call: &Call) -> Flow<Option<CallId>> {
        let own = (self.role(writer) == Role::Create).then_some(writer.index);
        let maker = own
            .or(self.recipe(writer).context)
            .map(|it| self.operation(it));
        let Some(maker) = maker.filter(|it| !self.lessons(it).shown_by.is_empty()) else {
            return Ok(None);
        };
        let mut records = self.pool.records.iter().rev();
        let latest = records.find(|it| it.operation == maker.index && it.is_own);
        if let Some(latest) = latest.filter(|it| !it.is_used && Some(it.call) != call.context) {
            return Ok(Some(latest.call));
        }
        Ok(tolerate(self.make(&maker, Target::Unused).await)?.map(|made| made.id))
    }
}

fn extend(views: &mut Vec<Call>, more: Vec<Call>) {
    for view in more {
        if !views.iter().any(|known| known.is_like(&view)) {
            views.push(view);
        }
    }
}
