//! The marks on dead letters.

use wasmill_core::cluster::letters::{CHUNK_LENGTH, Mark, Marks, Place};
use wasmill_core::{Offset, TopicId, TopicPartition};

fn place(partition: &TopicPartition, offset: i64) -> Place<'_> {
    Place {
        partition,
        topic_id: Some(TopicId::new("cluster", 1)),
        leader_epoch: Some(0),
        offset: Offset(offset),
    }
}

#[test]
fn a_mark_is_for_its_own_letter_and_not_for_one_that_takes_its_offset() {
    let partition = TopicPartition::new("dead", 0);
    let letter = place(&partition, 5000);
    let mut marks = Marks::default();
    marks.set(letter, Mark::Discarded);
    let after_truncation = Place {
        leader_epoch: Some(1),
        ..letter
    };
    let in_new_topic = Place {
        topic_id: Some(TopicId::new("cluster", 2)),
        ..letter
    };
    let with_id_unknown = Place {
        topic_id: None,
        ..letter
    };
    for other in [
        place(&partition, 4999),
        place(&partition, 5001),
        after_truncation,
        in_new_topic,
    ] {
        assert_eq!(marks.get(other), None, "{other:?}");
    }
    assert_eq!(
        [letter, with_id_unknown].map(|place| marks.get(place)),
        [Some(Mark::Discarded); 2]
    );

    marks.set(
        Place {
            offset: Offset(5001),
            ..in_new_topic
        },
        Mark::Handled,
    );
    assert_eq!(marks.get(in_new_topic), None);
}

#[test]
fn marks_go_when_retention_has_deleted_their_letters() {
    let partition = TopicPartition::new("dead", 0);
    let letters = [CHUNK_LENGTH - 1, CHUNK_LENGTH].map(|offset| place(&partition, offset));
    let mut marks = Marks::default();
    let chunks = letters.map(|letter| marks.set(letter, Mark::Handled));
    assert_eq!(marks.prune(&partition, None, Offset(CHUNK_LENGTH - 1)), []);
    assert_eq!(
        marks.prune(&partition, None, Offset(CHUNK_LENGTH)),
        chunks[..1]
    );
    assert_eq!(
        letters.map(|letter| marks.get(letter)),
        [None, Some(Mark::Handled)]
    );
}

#[test]
fn a_deposed_owner_keeps_the_marks_of_its_successor() {
    let partition = TopicPartition::new("dead", 0);
    let letters = [0, 1, 2].map(|offset| place(&partition, offset));
    let (mut deposed, mut successor) = (Marks::default(), Marks::default());
    let chunk = deposed.set(letters[0], Mark::Handled);
    successor.set(letters[2], Mark::Discarded);
    deposed.absorb(&chunk, &successor);
    assert_eq!(
        letters.map(|letter| deposed.get(letter)),
        [Some(Mark::Handled), None, Some(Mark::Discarded)]
    );
}
