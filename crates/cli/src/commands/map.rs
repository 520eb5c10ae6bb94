//! `nmt map`: the address space of a process or a core.

use std::slice::from_ref;

use nmt_model::resident::Owner;
use nmt_model::resident::areas::Area;
use nmt_model::text::Table;
use serde_json::{Value as Json, json};

use super::json;
use crate::args::Form;
use crate::source::Specimen;
use crate::terminal::{Problem, Unit, plain};

#[derive(Clone, Copy)]
struct Bytes {
    reserved: u64,
    committed: u64,
    /// A core does not tell.
    resident: Option<u64>,
}

impl Bytes {
    /// They are disjoint, so no sum overflows.
    fn of(areas: &[Area]) -> Bytes {
        Bytes {
            reserved: areas.iter().map(|it| it.range.len() as u64).sum(),
            committed: areas.iter().map(|it| it.committed).sum(),
            resident: areas.iter().map(|it| it.resident).sum(),
        }
    }

    fn cells(self, addresses: String, unit: Unit) -> [String; 4] {
        let resident = self.resident.map_or("-".into(), |bytes| unit.size(bytes));
        [addresses, unit.size(self.reserved), unit.size(self.committed), resident]
    }

    fn json(self) -> Json {
        json!({
            "reserved_bytes": self.reserved,
            "committed_bytes": self.committed,
            "resident_bytes": self.resident,
        })
    }
}

pub(super) fn render(specimen: &Specimen, form: &Form) -> Result<String, Problem> {
    let areas = specimen.with_snapshot(|snapshot| snapshot.map())?;
    if form.json {
        return Ok(json::text(&json!({
            "program": specimen.subject.program,
            "pid": specimen.subject.pid,
            "total": Bytes::of(&areas).json(),
            "ranges": areas.iter().map(range).collect::<Json>(),
        })));
    }
    let mut table =
        Table::new(&["addresses", "reserved", "committed", "resident"], "tag or (kind)");
    for area in &areas {
        // Addresses are spelled as in `/proc/PID/maps`, so that one can be searched for the other.
        let addresses = format!("{:012x}-{:012x}", area.range.start, area.range.end);
        let label = match area.owner {
            Owner::Tag => format!("{} {}", area.name, area.file),
            _ => format!("({}) {}", area.name, area.file),
        };
        table.add(Bytes::of(from_ref(area)).cells(addresses, form.unit), plain(label.trim_end()));
    }
    table.add(Bytes::of(&areas).cells(String::new(), form.unit), "total");
    Ok(table.to_string())
}

fn range(area: &Area) -> Json {
    let tag = (area.owner == Owner::Tag).then_some(&area.name);
    let mut range = Bytes::of(from_ref(area)).json();
    range["start"] = format!("{:#x}", area.range.start).into();
    range["end"] = format!("{:#x}", area.range.end).into();
    range["kind"] = if tag.is_some() { "tag" } else { &area.name }.into();
    range["tag"] = json!(tag);
    range["file"] = json!(Some(&area.file).filter(|file| !file.is_empty()));
    range
}
