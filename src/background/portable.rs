//! nmt's threads where they are the standard library's, and follow nothing.

use std::io;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use super::{Job, memory};
use crate::front::scope::as_reader;

#[derive(Debug)]
pub(super) struct Native(JoinHandle<()>);

impl Native {
    pub(super) fn join(self) {
        // A panic on that thread has been printed, and is no reason for another here.
        _ = self.0.join();
    }
}

pub(super) fn launch(mut job: Box<Job>) -> io::Result<()> {
    let (shared, name) = (Arc::clone(&job.shared), job.name.text());
    let run = move || {
        memory::enrol(Arc::clone(&job.shared.refusals));
        while job.step() {}
    };
    let handle = as_reader(|| Builder::new().name(name.to_string_lossy().into()).spawn(run))?;
    *shared.native() = Some(Native(handle));
    Ok(())
}
