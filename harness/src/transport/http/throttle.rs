//! Waiting as the `Retry-After` of a 429 asks.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use super::{Head, LONGEST_RETRY_AFTER};
use crate::clock;

/// How long a whole run waits.
const LONGEST_IN_ALL: Duration = Duration::from_secs(300);

/// A limit that counts in whole seconds rounds the rest of one down to 0.
const SHORTEST: Duration = Duration::from_millis(250);

/// After this many waits in a row that led to nothing but another 429, waiting is given up.
const MAX_FRUITLESS: u32 = 5;

#[derive(Default)]
pub(super) struct Throttle {
    fruitless: Cell<u32>,
}

impl Throttle {
    /// A limit is on the client as a whole, so every request waits, and not only the one that was refused.
    pub(super) async fn wait(&self) {
        while !clock::pause_left().is_zero() {
            tokio::time::sleep(clock::pause_left()).await;
        }
    }

    /// Whether the request that got `head` is to be sent again after [`Self::wait`].
    pub(super) fn asks_to_wait(&self, head: &Head) -> bool {
        let is_waiting = !clock::pause_left().is_zero();
        if head.status != 429 {
            self.fruitless.set(0);
            return false;
        }
        let is_bearable = |wait: &Duration| {
            *wait <= LONGEST_RETRY_AFTER
                && clock::paused() + wait.saturating_sub(clock::pause_left()) <= LONGEST_IN_ALL
                && (is_waiting || self.fruitless.get() < MAX_FRUITLESS)
        };
        let Some(wait) = retry_after(head).filter(is_bearable) else {
            return false;
        };
        self.fruitless
            .update(|count| count + u32::from(!is_waiting));
        clock::pause(wait.max(SHORTEST));
        true
    }
}

/// Seconds, which some servers write with a fraction, or a date.
fn retry_after(head: &Head) -> Option<Duration> {
    let text = |name| head.headers.get(name)?.to_str().ok();
    if let Ok(seconds) = text("retry-after")?.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    // The server's clock need not agree with ours.
    let now = date("date").unwrap_or_else(SystemTime::now);
    Some(date("retry-after")?.duration_since(now).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::super::set_header;
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_on_the_servers_clock() {
        for (value, milliseconds) in [
            ("2", Some(2000)),
            ("0.5", Some(500)),
            ("Mon, 01 Jan 2001 00:00:07 GMT", Some(7000)),
            ("Sun, 31 Dec 2000 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("1e400", None),
            ("soon", None),
        ] {
            let mut head = Head {
                status: 429,
                headers: Default::default(),
                is_from_loopback: true,
                was_redirected: false,
            };
            set_header(&mut head.headers, "date", "Mon, 01 Jan 2001 00:00:00 GMT").unwrap();
            set_header(&mut head.headers, "retry-after", value).unwrap();
            let expected = milliseconds.map(Duration::from_millis);
            assert_eq!(retry_after(&head), expected, "{value}");
        }
    }
}
