//! One long-lived hub for each palace, and the proxies and commands that use it.

mod backlog;
mod client;
pub mod commands;
mod election;
mod identity;
pub mod proxy;
mod record;
mod routes;
pub mod serve;

/// The protocol that `/attach` and `/mine` upgrade to. Its number changes with any change to their lines.
const LINE_PROTOCOL: &str = "palace-lines/1";
