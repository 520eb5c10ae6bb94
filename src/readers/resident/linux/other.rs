//! Measures another process, or names the parts of a core, in the same steps as this process.

use super::claims::{Claimant, Claims, Piece};
use super::rows::RowBuilder;
use super::{Division, owner_by_name, read_mappings};
use crate::readers::procfs::Process;
use crate::readers::resident::other::{Area, Holding, Known};
use crate::readers::resident::parse::smaps::Mapping;
use crate::readers::text::printable;
use crate::{Error, Report, Resident};

/// `report` is the other process's.
pub(crate) fn resident(
    process: Process,
    known: &Known,
    report: &Report,
) -> Result<Resident, Error> {
    Ok(divide(process, known)?.into_table(|| report))
}

/// Every mapping of a running process, cut along its owners, with resident bytes.
pub(crate) fn measured_areas(process: Process, known: &Known) -> Result<Vec<Area>, Error> {
    let Division { mappings, claims, rows, mut pages, .. } = divide(process, known)?;
    let mut areas = Vec::new();
    for mapping in &mappings {
        let shares = super::shares(&claims, mapping, &mut pages);
        areas.extend(shares.map(|(piece, bytes)| area(&rows, mapping, piece, Some(bytes))));
    }
    Ok(areas)
}

/// The same for a core, where there is no kernel to ask.
pub(crate) fn areas(mappings: &[Mapping], known: &Known) -> Result<Vec<Area>, Error> {
    let (mut claims, rows) = claim_tags(known);
    super::claim_landmarks(&mut claims, known.landmarks.clone());
    let mut areas = Vec::new();
    for mapping in mappings {
        let pieces = claims.pieces(mapping.range.clone(), Claimant::Other(owner_by_name(mapping)));
        areas.extend(pieces.into_iter().map(|piece| area(&rows, mapping, piece, None)));
    }
    Ok(areas)
}

fn divide(process: Process, known: &Known) -> Result<Division, Error> {
    let (claims, rows) = claim_tags(known);
    let mappings = read_mappings(&process.entry("smaps"))?;
    Division::new(process, mappings, claims, rows, known.landmarks.clone())
}

fn claim_tags(known: &Known) -> (Claims, RowBuilder) {
    let (mut claims, mut rows) = (Claims::default(), RowBuilder::new());
    let mut row_of_tag = vec![None; known.names.len()];
    let mut row = |it: &Holding| {
        *row_of_tag[it.tag].get_or_insert_with(|| rows.tag_row(&known.names[it.tag]))
    };
    known.in_arenas.iter().for_each(|it| claims.claim(it.range.clone(), Claimant::Heap(row(it))));
    known.ranges.iter().for_each(|it| claims.claim(it.range.clone(), Claimant::Tag(row(it))));
    (claims, rows)
}

fn area(rows: &RowBuilder, mapping: &Mapping, piece: Piece, resident: Option<u64>) -> Area {
    let (owner, name) = rows.describe(piece.claimant);
    let (name, file) = (name.into(), printable(&mapping.name));
    Area { range: piece.range, owner, name, file, accessible: mapping.accessible, resident }
}
