//! JSON as people write it in files, and as servers write it on the wire.

pub(crate) mod schema;
mod value;

pub(crate) use value::{brief, child_pointer, compare_numbers, fingerprint, same, type_name};
