//! Judging whether following a list's cursors leads to its end.

use super::wire::{LIST_LIMITS, STABLE_CURSORS};
use super::{Listing, ListingEnd, Notes, Violation};
use crate::text;

pub(super) fn walked(listing: &Listing, notes: &mut Notes) {
    let (method, pages) = (listing.kind.method(), listing.pages.len());
    match &listing.end {
        ListingEnd::Loop => {
            let pages = text::count(pages, "page");
            let message = format!("{method} leads back to an earlier page after {pages}");
            notes.broke(&STABLE_CURSORS, Violation::new(method, message));
        }
        ListingEnd::Limit(message) => notes.broke(&LIST_LIMITS, Violation::new(method, message)),
        ListingEnd::LastPage => {
            notes.held(&LIST_LIMITS);
            if pages > 1 {
                notes.held(&STABLE_CURSORS);
            }
        }
    }
}

pub(super) fn cursor_refused(method: &str, notes: &mut Notes) {
    let message = format!("{method} refuses a cursor that it has just given");
    notes.broke(&STABLE_CURSORS, Violation::new(method, message));
}
