//! A redaction's path: JSONPath, in which a plain path may also have any key without quotes, as
//! in `first-name`, `@type` or `a\.b`.

use wasmill_json::Path;

pub fn parse(text: &str) -> Result<Path, String> {
    let path = text.parse::<Path>().or_else(|error| {
        let path = with_quotes(text).and_then(|quoted| quoted.parse().ok());
        path.ok_or_else(|| {
            format!(
                "{text:?} is not a path: {error}. Write a.b for a key in another, $..name for a key at \
                 any depth, ['a','b'] for two keys, and ['a,b'] for one with special characters"
            )
        })
    })?;
    if path.is_root() {
        return Err(format!(
            "{text:?} is not a path to a field, but the whole value"
        ));
    }
    Ok(path)
}

/// The same path as JSONPath, if it is made of keys, `*` and indexes.
fn with_quotes(text: &str) -> Option<String> {
    let after_root = text
        .strip_prefix('$')
        .filter(|rest| rest.starts_with(['.', '[']));
    let mut rest = after_root.unwrap_or(text);
    let mut needs_dot = after_root.is_some();
    let mut path = String::from("$");
    while !rest.is_empty() {
        let (selector, after) = match rest.strip_prefix('[') {
            Some(inside) => index(inside)?,
            None if needs_dot => key(rest.strip_prefix('.')?)?,
            None => key(rest)?,
        };
        path.extend(["[", &selector, "]"]);
        rest = after;
        needs_dot = true;
    }
    Some(path)
}

/// The selector for what stands before the next `]`, and what follows.
fn index(text: &str) -> Option<(String, &str)> {
    match text.split_once(']')? {
        ("*", rest) => Some(("*".into(), rest)),
        (index, rest) => Some((index.parse::<u32>().ok()?.to_string(), rest)),
    }
}

/// The selector for the key at the start of `text`, and what follows.
fn key(text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    let mut characters = text.chars();
    let mut has_operator = false;
    while !characters.as_str().is_empty() && !characters.as_str().starts_with(['.', '[']) {
        let next = characters.next()?;
        has_operator |= matches!(next, '*' | ',');
        name.push(if next == '\\' {
            characters.next()?
        } else {
            next
        });
    }
    let rest = characters.as_str();
    let written = &text[..text.len() - rest.len()];
    // A glob, a list, a JSON Pointer or a stray space. As a key it would let the field through.
    let is_slip = has_operator || written.starts_with('/') || written.trim() != written;
    match written {
        "*" => Some(("*".into(), rest)),
        _ if written.is_empty() || is_slip => None,
        _ => Some((serde_json::Value::from(name).to_string(), rest)),
    }
}
