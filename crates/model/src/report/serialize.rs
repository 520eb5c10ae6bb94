//! `Serialize` for reports. It is written out, so that private fields can change while the format,
//! which docs/metrics.md describes, stays.

use std::time::SystemTime;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Diff, Report, Row};
use crate::figures::{Budget, Limit};

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let since_epoch = self.taken_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut fields = serializer.serialize_struct("Report", 8)?;
        fields.serialize_field("taken_at_unix_ms", &(since_epoch.as_millis() as u64))?;
        fields.serialize_field("counts_heap", &self.counts_heap)?;
        fields.serialize_field("total", &self.total)?;
        fields.serialize_field("budget", &self.budget)?;
        fields.serialize_field("budget_used_bytes", &self.budget_used_bytes)?;
        fields.serialize_field("refusals", &self.refusals)?;
        fields.serialize_field("system_refusals", &self.system_refusals)?;
        fields.serialize_field("rows", &self.rows)?;
        fields.end()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Row", 8)?;
        fields.serialize_field("name", self.name())?;
        fields.serialize_field("transient", &self.is_transient())?;
        fields.serialize_field("own", &self.own)?;
        fields.serialize_field("total", &self.total)?;
        fields.serialize_field("budget", &self.budget)?;
        fields.serialize_field("refusals", &self.refusals)?;
        fields.serialize_field("unused_limit", &self.has_unused_limit)?;
        fields.serialize_field("transients", &self.transients)?;
        fields.end()
    }
}

impl Serialize for Budget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Budget", Limit::ALL.len())?;
        for kind in Limit::ALL {
            fields.serialize_field(kind.name(), &self.limit(kind))?;
        }
        fields.end()
    }
}

impl Serialize for Diff {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Diff", 3)?;
        fields.serialize_field("elapsed_seconds", &self.elapsed.as_secs_f64())?;
        fields.serialize_field("total", &self.total)?;
        fields.serialize_field("rows", &self.rows)?;
        fields.end()
    }
}
