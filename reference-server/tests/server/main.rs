//! The `palace-server` binary, driven from outside.

mod fixtures;
mod http;
mod hub;
mod protocol;
mod store;
mod support;
mod tasks;
