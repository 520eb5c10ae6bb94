//! Limited futures that are polled by hand.

use crate::block;
use nmt::{FutureExt, Overrun, Tag};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A limited future that holds a block and never finishes, polled by hand.
pub struct Parked {
    future: Pin<Box<dyn Future<Output = Result<(), Overrun>>>>,
    woken: Arc<Woken>,
    pub tag: Tag,
}

impl Parked {
    pub fn new(parent: &Tag, bytes: u64) -> Parked {
        Parked::on(parent.transient("query").unwrap(), async move {
            let _held = block(&Tag::current(), bytes);
            std::future::pending().await
        })
    }

    pub fn on(tag: Tag, future: impl Future<Output = ()> + 'static) -> Parked {
        let mut parked =
            Parked { future: Box::pin(future.limited(&tag)), woken: Arc::default(), tag };
        assert_eq!(parked.poll(), None);
        parked
    }

    pub fn poll(&mut self) -> Option<Overrun> {
        let waker = Waker::from(Arc::clone(&self.woken));
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => outcome.err(),
            Poll::Pending => None,
        }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }
}
