//! A search index: tantivy.

use fastrand::Rng;
use tantivy::collector::{Count, TopDocs};
use tantivy::query::QueryParser;
use tantivy::schema::{FAST, Field, STORED, Schema, TEXT, Value};
use tantivy::{Index, IndexWriter, TantivyDocument, doc};

use crate::words::{popular, vocabulary};

pub fn run() -> u64 {
    let mut schema = Schema::builder();
    let id = schema.add_u64_field("id", FAST | STORED);
    let body = schema.add_text_field("body", TEXT | STORED);
    let index = Index::create_in_ram(schema.build());

    let mut rng = Rng::with_seed(1);
    let words = vocabulary(50_000, &mut rng);
    let counts = write(&index, [id, body], &words, &mut rng);

    let searcher = index.reader().unwrap().searcher();
    let parser = QueryParser::for_index(&index, vec![body]);
    let mut hits = 0;
    for _ in 0..1_000 {
        let [first, second] = [(); 2].map(|()| popular(words.len(), &mut rng));
        let (word, other) = (&words[first], &words[second]);
        let matches = searcher.search(&parser.parse_query(word).unwrap(), &Count).unwrap();
        assert_eq!(matches, counts[first], "the documents that hold {word}");

        let query = parser.parse_query(&format!("+{word} +{other}")).unwrap();
        let best = TopDocs::with_limit(5).order_by_score();
        for (_, address) in searcher.search(&query, &best).unwrap() {
            let document: TantivyDocument = searcher.doc(address).unwrap();
            let text = document.get_first(body).and_then(|value| value.as_str()).unwrap();
            assert!(text.contains(word) && text.contains(other), "a hit lacks {word} or {other}");
            hits += 1;
        }
        hits += matches as u64;
    }
    hits
}

/// Indexes the documents, and returns in how many each word occurs.
fn write(index: &Index, [id, body]: [Field; 2], words: &[String], rng: &mut Rng) -> Vec<usize> {
    let mut writer: IndexWriter = index.writer_with_num_threads(2, 64 << 20).unwrap();
    let mut counts = vec![0; words.len()];
    let mut last_seen_in = vec![0; words.len()];
    for number in 1..=16_000_u64 {
        let mut text = String::new();
        for _ in 0..rng.u32(10..150) {
            let word = popular(words.len(), rng);
            counts[word] += usize::from(last_seen_in[word] != number);
            last_seen_in[word] = number;
            text.extend([&words[word], " "]);
        }
        writer.add_document(doc!(id => number, body => text)).unwrap();
        if number % 4_000 == 0 {
            writer.commit().unwrap();
        }
    }
    writer.wait_merging_threads().unwrap();
    counts
}
