//! The ways in which bytes reach a session.

pub mod http;
pub mod stdio;
