//! Indexes the words in the files under a folder, on several threads, and shows where the memory went.
//!
//! `cargo run --release --example index [FOLDER]`

use nmt::Tag;
use rayon::prelude::*;
use regex::Regex;
use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static PATHS: Tag = Tag::new("files/paths");
static CONTENTS: Tag = Tag::new("files/contents");
static TOKENIZER: Tag = Tag::new("tokenizer");
static WORDS: Tag = Tag::new("index/words");
static POSTINGS: Tag = Tag::new("index/postings");

/// For each word, the numbers of the files that have it.
type Index = HashMap<String, Vec<usize>>;

fn list(folder: &Path) -> Result<Vec<PathBuf>, walkdir::Error> {
    let wanted = |name: &std::ffi::OsStr| name != "target" && name != ".git";
    let entries = WalkDir::new(folder).into_iter().filter_entry(|entry| wanted(entry.file_name()));
    entries
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()))
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .collect()
}

fn add(index: &mut Index, word: &str, files: &[usize]) {
    if !index.contains_key(word) {
        WORDS.scope(|| index.insert(word.to_owned(), Vec::new()));
    }
    if let Some(postings) = index.get_mut(word).filter(|it| it.last() != files.last()) {
        POSTINGS.scope(|| postings.extend_from_slice(files));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).map_or_else(|| PathBuf::from("."), PathBuf::from);
    let paths = PATHS.scope(|| list(&folder)).map_err(|error| error.to_string())?;
    let word = TOKENIZER.scope(|| Regex::new(r"\w{3,}"))?;

    let index = paths
        .par_iter()
        .enumerate()
        .fold(Index::new, |mut index, (file, path)| {
            // Files that are not text have no words.
            let text = CONTENTS.scope(|| std::fs::read_to_string(path)).unwrap_or_default();
            TOKENIZER.scope(|| {
                word.find_iter(&text).for_each(|it| add(&mut index, it.as_str(), &[file]))
            });
            index
        })
        .reduce(Index::new, |mut index, other| {
            other.iter().for_each(|(word, files)| add(&mut index, word, files));
            index
        });

    println!("{} words in {} files under {}\n", index.len(), paths.len(), folder.display());
    let indexed = nmt::report();
    println!("{indexed}\n");

    drop(index);
    nmt::trim();
    println!("After dropping the index:\n{}", nmt::report().diff(&indexed));
    Ok(())
}
