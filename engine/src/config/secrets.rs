//! Keeps secrets out of everything that is printed.

use std::borrow::Cow;
use std::sync::Arc;

/// Shorter values would blank out ordinary text wherever they happen to occur.
const MIN_LENGTH: usize = 4;

/// Whether the name of a key or variable suggests a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [
        "pass",
        "pwd",
        "secret",
        "token",
        "credential",
        "authorization",
        "jaas",
    ]
    .iter()
    .any(|word| name.contains(word))
        || name.ends_with("key")
        || name.ends_with("pem")
}

/// Values to blank out of text that a handler or a library wrote.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(Arc<[String]>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        // Printed output is logged line by line, so each line of a key file must be known too.
        let with_lines =
            |value: String| Vec::from_iter(value.lines().chain([&*value]).map(str::to_owned));
        let mut values: Vec<String> = values
            .into_iter()
            .flat_map(with_lines)
            .filter(|value| value.len() >= MIN_LENGTH)
            .collect();
        // A handler sees its settings as JSON, and may print them in that spelling.
        let quoted: Vec<String> = values
            .iter()
            .filter_map(|value| serde_json::to_string(value).ok())
            .collect();
        values.extend(
            quoted
                .iter()
                .map(|quoted| quoted[1..quoted.len() - 1].to_owned()),
        );
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        Self(values.into())
    }
}

impl Secrets {
    pub fn of_all<'a>(each: impl Iterator<Item = &'a Self>) -> Self {
        let mut values = Vec::from_iter(each.flat_map(|secrets| secrets.0.iter().cloned()));
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values.into())
    }

    /// Cuts after hiding, since half a secret would no longer be recognised.
    pub fn hide_and_cut(&self, text: &str, max_bytes: usize) -> String {
        let text = self.hide(text);
        text[..text.floor_char_boundary(max_bytes)].to_owned()
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret.as_str()) {
                text.replace(secret.as_str(), "[secret]").into()
            } else {
                text
            }
        })
    }
}
