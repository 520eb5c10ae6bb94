//! Tags that follow a task.

use crate::{block, is_untagged, live, row, tag};
use nmt::{FutureExt, Tag};
use std::pin::pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Waker};
use tokio::runtime::{Builder, Runtime};

const WORKERS: usize = 3;

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(WORKERS).build().unwrap()
}

/// Occupies all the workers at once, so that each is asked.
fn assert_no_worker_has_a_tag(runtime: &Runtime) {
    let (everyone, (answer, answers)) = (Arc::new(Barrier::new(WORKERS)), channel());
    for _ in 0..WORKERS {
        let (everyone, answer) = (everyone.clone(), answer.clone());
        runtime.spawn(async move {
            answer.send(is_untagged()).unwrap();
            everyone.wait();
        });
        assert!(answers.recv().unwrap());
    }
}

/// Says under which tag it is dropped.
struct Witness(Sender<Tag>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.send(Tag::current()).unwrap();
    }
}

/// Is pending once, and allocates nothing.
async fn pause() {
    let mut paused = false;
    let poll = |context: &mut Context<'_>| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    std::future::poll_fn(poll).await;
}

#[test]
fn interleaved_tasks_are_each_counted_exactly() {
    let runtime = runtime();
    let requests: Vec<_> = (1..=40).map(|_| tag("tasks").transient("request").unwrap()).collect();
    let work = |size| async move {
        let mut blocks = [const { Vec::new() }; 30];
        for slot in &mut blocks {
            *slot = block(size);
            pause().await;
        }
        blocks
    };
    let tasks: Vec<_> =
        (1..).zip(&requests).map(|(it, tag)| runtime.spawn(work(it).tagged(tag))).collect();
    let _held: Vec<_> = tasks.into_iter().map(|task| runtime.block_on(task).unwrap()).collect();
    assert!((1..).zip(&requests).all(|(size, request)| live(request) == 30 * size));
    assert_no_worker_has_a_tag(&runtime);
    drop(requests);
    assert!(row("tasks/request").is_none());
}

#[test]
fn a_task_keeps_its_tag_when_it_moves_to_another_worker() {
    // A scheduler moves a task when it likes. Between two runtimes it is sure to move.
    let (first, second, migrant) = (runtime(), runtime(), tag("migrant"));
    let journey = async {
        let (origin, early) = (std::thread::current().id(), block(100));
        pause().await;
        assert_ne!(std::thread::current().id(), origin);
        (early, block(11))
    };
    let mut journey = Box::pin(journey.tagged(&migrant));
    let first_leg = first.spawn(async {
        assert!(journey.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        (journey,)
    });
    let (journey,) = first.block_on(first_leg).unwrap();
    let _held = second.block_on(second.spawn(journey)).unwrap();
    assert_eq!(live(&migrant), 111);
    [first, second].iter().for_each(assert_no_worker_has_a_tag);
}

#[test]
fn a_cancelled_task_is_dropped_under_its_tag() {
    let (runtime, (send, seen)) = (runtime(), channel());
    let request = tag("cancelled").transient("request").unwrap();
    let endless = async move {
        let _held = (block(5000), Witness(send.clone()));
        drop(Witness(send));
        std::future::pending::<()>().await;
    };
    let task = runtime.spawn(endless.tagged(&request));
    assert_eq!(seen.recv().unwrap(), request);
    task.abort();
    assert!(runtime.block_on(task).unwrap_err().is_cancelled());
    assert_eq!(seen.recv().unwrap(), request);
    assert_no_worker_has_a_tag(&runtime);
    drop((request, seen));
    assert!(row("cancelled/request").is_none());
    assert_eq!(live(&tag("cancelled")), 0);
}

#[test]
fn tasks_that_panic_leave_no_tag_behind() {
    let runtime = runtime();
    for _ in 0..10 {
        let doomed = async {
            let _held = block(5000);
            pause().await;
            std::panic::resume_unwind(Box::new(()))
        };
        let task = runtime.spawn(doomed.tagged(&tag("panics").transient("request").unwrap()));
        assert!(runtime.block_on(task).is_err_and(|error| error.is_panic()));
    }
    assert_no_worker_has_a_tag(&runtime);
    assert!(row("panics/request").is_none());
    assert_eq!(live(&tag("panics")), 0);
}

#[test]
fn spawned_work_takes_the_current_tag_only_when_asked() {
    let (runtime, parent) = (runtime(), tag("spawner"));
    let spawner = async {
        let carried = tokio::spawn(async { Tag::current() }.in_current_tag());
        let blocking = tokio::task::spawn_blocking(nmt::in_current_tag(Tag::current));
        let bare = tokio::spawn(async { Tag::current() });
        [carried.await, blocking.await, bare.await].map(Result::unwrap)
    };
    assert_eq!(
        runtime.block_on(spawner.tagged(&parent)),
        [parent.clone(), parent, tag("untagged")]
    );
}

#[test]
fn any_executor_will_do_and_tags_nest() {
    let (outer, inner) = (tag("by-hand/outer"), tag("by-hand/inner"));
    let step = || async {
        pause().await;
        Tag::current()
    };
    let mut task = pin!(async { [step().tagged(&inner).await, step().await] }.tagged(&outer));
    let mut context = Context::from_waker(Waker::noop());
    for _ in 0..2 {
        assert!(task.as_mut().poll(&mut context).is_pending() && is_untagged());
    }
    assert_eq!(task.poll(&mut context), Poll::Ready([inner.clone(), outer.clone()]));
}

#[test]
#[cfg(feature = "stream")]
fn a_stream_is_polled_and_dropped_under_its_tag() {
    use futures_util::{Stream, StreamExt as _, stream};
    use nmt::StreamExt as _;

    let (source, (send, seen)) = (tag("stream/source"), channel());
    let witness = Witness(send);
    let items = stream::iter([10, 200, 3000]).then(move |size| {
        let _ = &witness;
        async move {
            pause().await;
            block(size)
        }
    });
    let items = source.scope(|| items.in_current_tag());
    assert_eq!(items.size_hint(), (3, Some(3)));
    let _held: Vec<_> = runtime().block_on(items.collect::<Vec<_>>().tagged(&tag("stream/sink")));
    assert_eq!(seen.recv().unwrap(), source);
    drop(seen);
    assert_eq!(live(&source), 3210);
}
