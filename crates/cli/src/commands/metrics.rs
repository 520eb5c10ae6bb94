//! `nmt metrics`: the text that the process would give a Prometheus server itself.

use nmt_system::rss::rss_of;

use crate::source::Specimen;
use crate::terminal::Problem;

pub(super) fn render(specimen: &Specimen, with_resident: bool) -> Result<String, Problem> {
    let subject = &specimen.subject;
    specimen.with_snapshot(|snapshot| {
        let rss = subject.running().and_then(|process| rss_of(process).ok());
        let mut text = snapshot.report.prometheus(rss, subject.cgroup().as_ref());
        if with_resident && let Some(resident) = snapshot.resident()? {
            text += &resident.prometheus(&snapshot.report);
        }
        Ok(text)
    })
}
