//! Which errors count as the same.

const MAX_CHARACTERS: usize = 200;
/// A number after one of these is an HTTP status, which tells errors apart.
const BEFORE_STATUS: [&str; 3] = ["answered", "status", "http"];

/// The start of the error's first line, with `#` for each word that has a digit, such as an id or a position.
pub fn group_of(error: &str) -> String {
    let line = format!(
        "{:.MAX_CHARACTERS$}",
        error.lines().next().unwrap_or_default()
    );
    let is_in_word = |character: char| character.is_alphanumeric() || character == '-';
    let mut group = String::with_capacity(line.len());
    let mut last_word = "";
    for piece in line.split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        let is_status = word.len() == 3
            && BEFORE_STATUS
                .iter()
                .any(|before| before.eq_ignore_ascii_case(last_word));
        let varies =
            word.bytes().any(|byte| byte.is_ascii_digit()) && !is_status && word != "UTF-8";
        group.push_str(if varies { "#" } else { word });
        group.push_str(&piece[word.len()..]);
        if !word.is_empty() {
            last_word = word;
        }
    }
    group
}

#[test]
fn ids_and_positions_do_not_part_errors_but_statuses_do() {
    for (error, group) in [
        (
            "order 4711 has no buyer\n  at handle",
            "order # has no buyer",
        ),
        (
            "no user 3f2a-77c1, señor (line 1)",
            "no user #, señor (line #)",
        ),
        ("the server answered 503", "the server answered 503"),
        ("Status: 404 for /a/17", "Status: 404 for /a/#"),
        ("", ""),
    ] {
        assert_eq!(group_of(error), group);
    }
}
