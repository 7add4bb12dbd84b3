//! JSON as people write it in files, and as servers write it on the wire.

mod node;
mod packed;
mod parse;
pub(crate) mod schema;
mod source;
mod value;

pub(crate) use node::{Content, Fields, Member, Node};
pub(crate) use packed::Packed;
pub(crate) use parse::{USUAL_DEPTH, Unparsed, parse};
pub(crate) use source::{Location, Source};
pub(crate) use value::{
    brief, child_pointer, compare_numbers, elements, fingerprint, local_target, same, type_name,
};
