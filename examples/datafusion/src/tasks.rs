//! Makes every task that DataFusion spawns run under the tag of the query that spawned it.

use datafusion::common::runtime::{JoinSetTracer, JoinSetTracerError, set_join_set_tracer};
use futures::future::BoxFuture;
use nmt::FutureExt;
use std::any::Any;

type Output = Box<dyn Any + Send>;
type Job = Box<dyn FnOnce() -> Output + Send>;

struct InheritTags;

impl JoinSetTracer for InheritTags {
    fn trace_future(&self, task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        Box::pin(task.in_current_tag())
    }

    fn trace_block(&self, job: Job) -> Job {
        Box::new(nmt::in_current_tag(job))
    }
}

pub fn inherit_tags() -> Result<(), JoinSetTracerError> {
    set_join_set_tracer(&InheritTags)
}
