//! The routes of Confluent's API that answer a question.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmill_codec::{Definition, Format, Schema, SchemaId, imports_of};

use super::http::{Client, RequestError};
use super::{Draft, LookupError, Question, Registered};

const MAX_REFERENCES: usize = 200;
/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: std::ops::RangeInclusive<u32> = 40401..=40403;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    id: Option<u32>,
    guid: Option<String>,
    version: Option<i64>,
}

const TYPE_NAMES: [(Format, &str); 3] = [
    (Format::Avro, "AVRO"),
    (Format::Protobuf, "PROTOBUF"),
    (Format::JsonSchema, "JSON"),
];

pub async fn answer(client: &Client, question: &Question) -> Result<Registered, RequestError> {
    let found = match question {
        // The registry's ids are signed, and it takes a larger one for a bad request.
        Question::Id(SchemaId::Number(id)) if i32::try_from(*id).is_err() => {
            return Err(RequestError::Final(LookupError::Unknown));
        }
        Question::Id(id) => {
            let route = if matches!(id, SchemaId::Guid(_)) {
                "guids"
            } else {
                "ids"
            };
            client
                .send(client.url(&["schemas", route, &id.to_string()]), None)
                .await
        }
        Question::Version(subject, version) => {
            let version = version.map_or("latest".into(), |version| version.to_string());
            client
                .send(version_url(client, subject, &version), None)
                .await
        }
        Question::Schema(draft) => find_draft(client, draft).await,
    };
    let entry = match found {
        Err(RequestError::NotFound(code)) => return Err(confirm_unknown(client, code).await),
        found => found?,
    };
    compile(client, entry).await
}

fn version_url(client: &Client, subject: &str, version: &str) -> Url {
    client.url(&["subjects", subject, "versions", version])
}

/// A wrong URL gives a 404 too, as does many a proxy while the registry behind it is down.
async fn confirm_unknown(client: &Client, code: Option<u32>) -> RequestError {
    if !code.is_some_and(|code| NOT_FOUND.contains(&code))
        && let Err(error) = client
            .send::<Vec<IgnoredAny>>(client.url(&["subjects"]), None)
            .await
    {
        return error;
    }
    RequestError::Final(LookupError::Unknown)
}

fn unusable(why: impl ToString) -> RequestError {
    RequestError::Final(LookupError::Unusable(why.to_string().into()))
}

async fn compile(client: &Client, entry: Entry) -> Result<Registered, RequestError> {
    let type_name = entry.schema_type.as_deref().unwrap_or("AVRO");
    let known = TYPE_NAMES.into_iter().find(|(_, name)| *name == type_name);
    let (format, _) = known.ok_or_else(|| unusable(format!("its type is {type_name:.50}")))?;
    let references = entry.references.unwrap_or_default();
    let definition = Definition {
        format,
        text: entry.schema,
        imports: fetch_references(client, references.clone()).await?,
    };
    // On a thread of its own, a large schema holds up no worker, and a panic refuses only this schema.
    let compiled = tokio::task::spawn_blocking(|| Schema::compile(definition)).await;
    Ok(Registered {
        schema: compiled.map_err(unusable)?.map_err(unusable)?,
        references,
        id: entry.id,
        guid: entry.guid.as_deref().and_then(SchemaId::of_guid),
    })
}

async fn fetch_references(
    client: &Client,
    direct: Vec<Reference>,
) -> Result<BTreeMap<String, String>, RequestError> {
    let mut texts = BTreeMap::new();
    let mut pending = std::collections::VecDeque::from(direct);
    while let Some(Reference {
        name,
        subject,
        version,
    }) = pending.pop_front()
    {
        if texts.contains_key(&name) {
            continue;
        } else if texts.len() == MAX_REFERENCES {
            return Err(unusable(format!(
                "it has more than {MAX_REFERENCES} references"
            )));
        }
        let version = if version < 0 {
            "latest".into()
        } else {
            version.to_string()
        };
        let mut url = version_url(client, &subject, &version);
        // Old messages outlive the versions that their schemas refer to.
        url.set_query(Some("deleted=true"));
        let entry: Entry = match client.send(url, None).await {
            Err(RequestError::NotFound(Some(code))) if NOT_FOUND.contains(&code) => {
                return Err(unusable(format!("its reference {name:.200} is gone")));
            }
            found => found?,
        };
        pending.extend(entry.references.unwrap_or_default());
        texts.insert(name, entry.schema);
    }
    Ok(texts)
}

async fn find_draft(client: &Client, draft: &Draft) -> Result<Entry, RequestError> {
    let text = &draft.definition.text;
    let references = match &draft.references {
        Some(references) => references.clone(),
        None => find_imports(client, draft, text, &mut BTreeMap::new()).await?,
    };
    find_text(client, draft, &draft.subject, text, &references).await
}

/// Each import of a Protobuf file has a subject of its own name, as with Confluent's serializers.
async fn find_imports(
    client: &Client,
    draft: &Draft,
    text: &str,
    found: &mut BTreeMap<String, i64>,
) -> Result<Vec<Reference>, RequestError> {
    let imports = &draft.definition.imports;
    if imports.is_empty() {
        return Ok(Vec::new());
    }
    let mut references = Vec::new();
    for name in imports_of("schema", text).map_err(unusable)? {
        let Some(text) = imports.get(&name) else {
            continue;
        };
        if !found.contains_key(&name) {
            let own = Box::pin(find_imports(client, draft, text, found)).await?;
            let entry = find_text(client, draft, &name, text, &own).await?;
            found.insert(name.clone(), entry.version.ok_or(RequestError::Malformed)?);
        }
        references.push(Reference {
            version: found[&name],
            subject: name.clone(),
            name,
        });
    }
    Ok(references)
}

/// It is looked up first, which takes no right to write.
async fn find_text(
    client: &Client,
    draft: &Draft,
    subject: &str,
    text: &str,
    references: &[Reference],
) -> Result<Entry, RequestError> {
    let is_own = |&(format, _): &(Format, _)| format == draft.definition.format;
    let type_name = TYPE_NAMES.into_iter().find(is_own).map(|(_, name)| name);
    let body = json!({ "schema": text, "schemaType": type_name, "references": references });
    let look_up = || client.send(client.url(&["subjects", subject]), Some(&body));
    match look_up().await {
        Err(RequestError::NotFound(_)) if draft.registers => {
            let url = client.url(&["subjects", subject, "versions"]);
            client.send::<IgnoredAny>(url, Some(&body)).await?;
            look_up().await
        }
        found => found,
    }
}
