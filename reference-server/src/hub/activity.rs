//! Whether a hub is in use.

use std::{future::pending, time::Duration};

use tokio::{sync::watch, time::timeout};

/// A count of things in progress.
#[derive(Default)]
pub struct Activity(watch::Sender<usize>);

pub struct Busy(watch::Sender<usize>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Activity {
    pub fn count(&self) -> usize {
        *self.0.borrow()
    }

    pub fn begin(&self) -> Busy {
        self.0.send_modify(|count| *count += 1);
        Busy(self.0.clone())
    }

    pub async fn idle(&self) {
        let _ = self.0.subscribe().wait_for(|count| *count == 0).await;
    }

    /// Completes when nothing has been in progress for `span`. Without one it never does.
    pub async fn idle_for(&self, span: Option<Duration>) {
        let Some(span) = span else {
            return pending().await;
        };
        loop {
            self.idle().await;
            if timeout(span, self.0.subscribe().changed()).await.is_err() {
                return;
            }
        }
    }
}
