//! `${VAR}`, `${VAR:-default}` and `${file:PATH}` inside strings.

use super::problem::{Origin, Problem};
use super::secrets::is_secret_name;
use super::source::{Source, read_text};

/// Expands `text` once: what comes in from a variable or file is taken as it is. The parts that
/// look like secrets are added to `secrets`, and the files to `sources`.
pub fn expand(
    text: &str,
    origin: &Origin,
    secrets: &mut Vec<String>,
    sources: &mut Vec<Source>,
) -> Result<String, Problem> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or_else(|| malformed(origin))?;
        expanded.extend([before, &look_up(reference, origin, secrets, sources)?]);
        rest = after;
    }
    Ok(expanded + rest)
}

pub fn has_expansion(text: &str) -> bool {
    text.replace("$${", "").contains("${")
}

fn look_up(
    reference: &str,
    origin: &Origin,
    secrets: &mut Vec<String>,
    sources: &mut Vec<Source>,
) -> Result<String, Problem> {
    if let Some(path) = reference.strip_prefix("file:") {
        let path = origin.resolve(path);
        sources.push(Source::File(path.clone()));
        let text = read_text(&path)
            .map_err(|error| origin.problem(format!("cannot read {}: {error}", path.display())))?;
        let value = text.trim_end_matches(['\r', '\n']).to_owned();
        secrets.push(value.clone());
        return Ok(value);
    }
    let (name, default) = reference
        .split_once(":-")
        .map_or((reference, None), |(name, text)| (name, Some(text)));
    if name.is_empty()
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        || reference.contains("${")
    {
        return Err(malformed(origin));
    }
    let value = match (std::env::var(name), default) {
        (Err(std::env::VarError::NotUnicode(_)), _) => {
            return Err(origin.problem(format!("the environment variable {name} is not UTF-8")));
        }
        (Ok(value), default) if !value.is_empty() || default.is_none() => value,
        (_, Some(default)) => default.to_owned(),
        (_, None) => {
            let problem = origin.problem(format!("the environment variable {name} is not set"));
            return Err(problem.help(format!("set it, or give a default: ${{{name}:-value}}")));
        }
    };
    if is_secret_name(name) {
        secrets.push(value.clone());
    }
    Ok(value)
}

fn malformed(origin: &Origin) -> Problem {
    let problem = origin
        .key_only()
        .problem("this `${` starts no valid expansion");
    problem.help("write ${VAR}, ${VAR:-default} or ${file:PATH}; for a literal `${`, write `$${`")
}
