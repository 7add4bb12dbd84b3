//! Arguments, from a schema.

mod recipe;
mod sample;
mod strings;
mod variants;
mod view;

pub(crate) use recipe::{Aim, Fill, Recipe, Source, Variant};
pub(crate) use sample::{Member, Sampler, UNUSED_ID, members};
pub(crate) use strings::{DATES, SQL, extensions_in, forms, is_harmless, offered};
pub(crate) use variants::{CELL, END, SHORT_TEXT, pieces, variants};
pub(crate) use view::View;
