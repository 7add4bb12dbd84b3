//! What a run found out.

mod frame;

pub(crate) use frame::{Direction, Frame};
