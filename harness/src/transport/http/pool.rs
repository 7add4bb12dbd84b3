//! Connections that wait for their next request.
//!
//! A server may close one just as it is used, which must not read as its fault. So a connection is kept only briefly
//! and only after a success, and a request that cannot be sent twice gets one only from a server that is known to keep them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Request;
use super::connect::Connection;

/// Below the 2 to 5 s after which common servers close an idle connection.
/// It is also how long a server that takes one connection at a time can be held up.
const IDLE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<HashMap<String, Origin>>>);

#[derive(Default)]
struct Origin {
    /// Each with the time at which it is closed.
    idle: Vec<(Instant, Connection)>,
    has_reused: bool,
    /// A reused connection broke before its response, so none is reused again.
    has_lost_one: bool,
}

impl Pool {
    fn origins(&self) -> MutexGuard<'_, HashMap<String, Origin>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take(&self, request: &Request) -> Option<Connection> {
        let mut origins = self.origins();
        let origin = origins.get_mut(request.url.origin())?;
        if request.lower_case
            || origin.has_lost_one
            || !(request.is_repeatable || origin.has_reused)
        {
            return None;
        }
        let is_usable =
            |(end, one): &(Instant, Connection)| *end > Instant::now() && one.sender.is_ready();
        let latest = origin.idle.iter().rposition(is_usable)?;
        Some(origin.idle.remove(latest).1)
    }

    pub(super) fn keep(&self, origin: String, connection: Connection) {
        let mut origins = self.origins();
        let origin = origins.entry(origin).or_default();
        if origin.has_lost_one {
            return;
        }
        origin.idle.push((Instant::now() + IDLE_LIMIT, connection));
        let pool = self.clone();
        tokio::spawn(async move {
            sleep(IDLE_LIMIT).await;
            pool.close_until(Instant::now());
        });
    }

    /// Notes whether a connection from [`Self::take`] brought a response.
    pub(super) fn note_reuse(&self, origin: &str, has_worked: bool) {
        if let Some(origin) = self.origins().get_mut(origin) {
            origin.has_reused |= has_worked;
            origin.has_lost_one |= !has_worked;
        }
    }

    pub(super) fn close_all(&self) {
        self.close_until(Instant::now() + IDLE_LIMIT);
    }

    fn close_until(&self, time: Instant) {
        for origin in self.origins().values_mut() {
            origin.idle.retain(|(end, _)| *end > time);
        }
    }
}
