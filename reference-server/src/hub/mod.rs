//! One long-lived hub for each palace, and the proxies and commands that use it.

mod activity;
mod backlog;
mod client;
pub mod commands;
mod election;
mod identity;
mod lines;
mod peer;
pub mod proxy;
mod record;
mod routes;
pub mod serve;

use std::time::Duration;

/// How long a stopping hub waits for the requests that it has begun.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);
