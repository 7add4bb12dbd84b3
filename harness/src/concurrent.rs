//! Doing several things at once on the engine's one thread.
//!
//! `futures-util` and Tokio's macros offer the same, but would add a twentieth to the library's build.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::task::JoinHandle;

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Work that goes on by itself, until it is done or this is dropped.
pub(crate) struct Background(JoinHandle<()>);

impl Background {
    pub(crate) fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        // Boxed, since Tokio's task is compiled anew for each type of future.
        let work: Boxed<'_, ()> = Box::pin(work);
        Self(tokio::task::spawn_local(work))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The output of whichever ends first. If both can end, that is `preferred`.
pub(crate) async fn race<T>(
    preferred: impl Future<Output = T>,
    other: impl Future<Output = T>,
) -> T {
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    poll_fn(|context| match preferred.as_mut().poll(context) {
        Poll::Pending => other.as_mut().poll(context),
        ready => ready,
    })
    .await
}

/// Both outputs, or the first error, which drops the other future.
pub(crate) async fn try_join<A, B, E>(
    first: impl Future<Output = Result<A, E>>,
    second: impl Future<Output = Result<B, E>>,
) -> Result<(A, B), E> {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let (mut a, mut b) = (None, None);
    poll_fn(|context| {
        if a.is_none()
            && let Poll::Ready(output) = first.as_mut().poll(context)?
        {
            a = Some(output);
        }
        if b.is_none()
            && let Poll::Ready(output) = second.as_mut().poll(context)?
        {
            b = Some(output);
        }
        if a.is_none() || b.is_none() {
            return Poll::Pending;
        }
        Poll::Ready(Ok(a.take().zip(b.take()).expect("both have ended")))
    })
    .await
}

/// All outputs, in the order of `futures`, which is also the order in which they start.
pub(crate) async fn join_all<T>(
    futures: impl IntoIterator<Item = impl Future<Output = T>>,
) -> Vec<T> {
    join_until(boxed(futures), |_| false).await
}

/// As [`join_all`], but the first error drops the other futures.
pub(crate) async fn try_join_all<T, E>(
    futures: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    let outputs = join_until(boxed(futures), Result::is_err).await;
    outputs.into_iter().collect()
}

fn boxed<'a, F: Future + 'a>(futures: impl IntoIterator<Item = F>) -> Vec<Boxed<'a, F::Output>> {
    let mut boxed: Vec<Boxed<'a, F::Output>> = Vec::new();
    for future in futures {
        boxed.push(Box::pin(future));
    }
    boxed
}

/// The outputs of all `futures`, or only the first one that `ends_all`.
///
/// A case may join 100,000 requests, so only the futures that have been woken are polled again.
async fn join_until<T>(futures: Vec<Boxed<'_, T>>, ends_all: fn(&T) -> bool) -> Vec<T> {
    let woken = Woken::all(futures.len());
    let mut left = futures.len();
    let mut running: Vec<_> = futures.into_iter().map(Some).collect();
    let mut outputs: Vec<Option<T>> = (0..left).map(|_| None).collect();
    let wakers: Vec<Waker> = (0..left).map(|index| woken.waker_of(index)).collect();
    poll_fn(|context| {
        for index in woken.take(context.waker()) {
            let Some(future) = &mut running[index] else {
                continue;
            };
            let context = &mut Context::from_waker(&wakers[index]);
            let Poll::Ready(output) = future.as_mut().poll(context) else {
                continue;
            };
            if ends_all(&output) {
                return Poll::Ready(vec![output]);
            }
            running[index] = None;
            outputs[index] = Some(output);
            left -= 1;
        }
        if left > 0 {
            return Poll::Pending;
        }
        Poll::Ready(outputs.iter_mut().filter_map(Option::take).collect())
    })
    .await
}

/// The indices of the joined futures that can go on, and the waker of the join itself.
#[derive(Clone)]
struct Woken(Arc<Mutex<(Vec<usize>, Waker)>>);

struct IndexWaker {
    index: usize,
    woken: Woken,
}

impl Woken {
    fn all(count: usize) -> Self {
        let state = ((0..count).collect(), Waker::noop().clone());
        Self(Arc::new(Mutex::new(state)))
    }

    fn waker_of(&self, index: usize) -> Waker {
        let woken = self.clone();
        Arc::new(IndexWaker { index, woken }).into()
    }

    /// In ascending order. Whatever is woken from now on also wakes `join`.
    fn take(&self, join: &Waker) -> Vec<usize> {
        let (mut indices, _) = std::mem::replace(&mut *self.lock(), (Vec::new(), join.clone()));
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<usize>, Waker)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for IndexWaker {
    fn wake(self: Arc<Self>) {
        let mut state = self.woken.lock();
        state.0.push(self.index);
        let join = state.1.clone();
        drop(state);
        join.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::{pending, ready};

    use tokio::sync::oneshot;
    use tokio::task::yield_now;

    use super::*;

    fn run<T>(work: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        tokio::task::LocalSet::new().block_on(&runtime.unwrap(), work)
    }

    #[test]
    fn outputs_keep_their_order_and_only_what_was_woken_is_polled() {
        const COUNT: usize = 1000;
        let polls = &Cell::new(0);
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..COUNT).map(|_| oneshot::channel()).unzip();
        let waits = receivers.into_iter().map(|mut receiver| {
            poll_fn(move |context| {
                polls.update(|polls| polls + 1);
                Pin::new(&mut receiver).poll(context)
            })
        });
        let last_first = async {
            for (number, sender) in senders.into_iter().enumerate().rev() {
                yield_now().await;
                sender.send(number).unwrap();
            }
            Ok(())
        };
        let (outputs, ()) = run(try_join(try_join_all(waits), last_first)).unwrap();
        assert_eq!(outputs, (0..COUNT).collect::<Vec<_>>());
        assert!(polls.get() < 10 * COUNT, "{} polls", polls.get());
        assert_eq!(run(join_all(Vec::<Boxed<'_, u8>>::new())), [0_u8; 0]);
    }

    #[test]
    fn an_error_does_not_wait_for_the_others() {
        let futures: [Boxed<'_, Result<(), u8>>; 3] = [
            Box::pin(pending()),
            Box::pin(ready(Err(1))),
            Box::pin(ready(Err(2))),
        ];
        assert_eq!(run(try_join_all(futures)), Err(1));
        let joined = try_join(pending::<Result<(), u8>>(), ready(Err::<(), _>(3)));
        assert_eq!(run(joined), Err(3));
    }

    #[test]
    fn a_race_prefers_its_first_future() {
        assert_eq!(run(race(ready(1), ready(2))), 1);
        assert_eq!(run(race(pending(), ready(2))), 2);
    }

    #[test]
    fn background_work_ends_when_it_is_dropped() {
        let (sender, receiver) = oneshot::channel::<()>();
        let outcome = run(async {
            drop(Background::spawn(async move {
                let _held = sender;
                pending().await
            }));
            receiver.await
        });
        assert!(outcome.is_err());
    }
}
