//! The stored form of a commit's metadata.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::checkpoint::metadata::{DEFAULT_LIMIT, Metadata, of_seek};
use wasmill_core::{KeyHash, Offset, TopicId};

fn example() -> Metadata {
    let checkpoint = Checkpoint {
        offset: Offset(1000),
        end: Offset(2400),
        leader_epoch: Some(3),
        message_time: None,
        owed: vec![Offset(1000)..Offset(1001), Offset(1500)..Offset(1502)],
        owed_keys: vec![(KeyHash::of(b"customer-7"), Offset(1200))],
    };
    Metadata {
        checkpoint,
        topic_id: Some(TopicId::new("cluster", 42)),
        seek: Some("abc".into()),
    }
}

/// Brokers hold this form, so it must read the same in every later release.
const STORED: &str = "wm1:0A8BKnJUKSoAAAAAAAAAAAAAAAAAAAABA2FiY/gKAQYAAgAB8wMCASjulyksCOr7yAE";

#[test]
fn the_stored_form_does_not_change() {
    assert_eq!(example().encode(DEFAULT_LIMIT), STORED);
    assert_eq!(Metadata::decode(Offset(1000), STORED), example());
}

#[test]
fn metadata_that_was_copied_to_another_offset_says_nothing() {
    assert_eq!(
        Metadata::decode(Offset(1001), STORED).checkpoint,
        Checkpoint::at(Offset(1001))
    );
}

#[test]
fn a_seek_keeps_the_form_that_the_first_release_compares() {
    assert_eq!(of_seek("abc", &Checkpoint::default()), "wasmill.seek=abc");
    assert_eq!(
        Metadata::decode(Offset(5), "wasmill.seek=abc")
            .seek
            .as_deref(),
        Some("abc")
    );
}

#[test]
fn a_recreated_topic_starts_over_and_a_mirror_keeps_only_the_offset() {
    let in_topic = |cluster, topic| example().checkpoint_for(Some(TopicId::new(cluster, topic)));
    assert_eq!(in_topic("cluster", 42), Some(example().checkpoint));
    assert_eq!(in_topic("cluster", 43), None);
    assert_eq!(in_topic("mirror", 43), Some(Checkpoint::at(Offset(1000))));
}

fn checkpoints() -> impl Strategy<Value = Checkpoint> {
    let lengths = prop_oneof![1..4_u64, 1..300_u64, 1..1_u64 << 40];
    (
        0..1_i64 << 50,
        prop::collection::vec((lengths.clone(), lengths), 1..200),
    )
        .prop_map(|(offset, runs)| {
            let mut checkpoint = Checkpoint::at(Offset(offset));
            for (owed, finished) in runs {
                checkpoint.owed.push(checkpoint.end..checkpoint.end + owed);
                checkpoint.end = checkpoint.end + owed + finished;
            }
            checkpoint
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_checkpoint_that_fits_comes_back_whole(checkpoint in checkpoints()) {
        let metadata = Metadata { checkpoint, ..example() };
        prop_assert_eq!(Metadata::decode(metadata.checkpoint.offset, &metadata.clone().encode(usize::MAX)), metadata);
    }

    #[test]
    fn one_that_does_not_fit_still_owes_all_that_it_did(checkpoint in checkpoints(), limit in 0..400_usize) {
        let text = Metadata { checkpoint: checkpoint.clone(), ..example() }.encode(limit);
        prop_assert!(text.len() <= limit);
        let read = Metadata::decode(checkpoint.offset, &text).checkpoint;
        for range in checkpoint.owed {
            prop_assert!(!read.is_finished(range.start, None) && !read.is_finished(Offset(range.end.0 - 1), None));
        }
    }

    #[test]
    fn foreign_text_says_nothing(text in "(wm1:)?[ -~]{0,80}") {
        prop_assert_eq!(Metadata::decode(Offset(1 << 40), &text).checkpoint, Checkpoint::at(Offset(1 << 40)));
    }
}

#[test]
fn with_stores_a_commit_and_a_seek_keep_the_message_time() {
    let mut metadata = example();
    metadata.checkpoint.message_time = Some(1_800_000_000_000);
    let text = metadata.clone().encode(DEFAULT_LIMIT);
    assert!(text.starts_with("wm2:"));
    assert_eq!(Metadata::decode(Offset(1000), &text), metadata);

    let moved = metadata.checkpoint.moved_to(Offset(5000));
    let read = Metadata::decode(Offset(5000), &of_seek("abc", &moved));
    assert_eq!((read.checkpoint, read.seek), (moved, Some("abc".into())));
}
