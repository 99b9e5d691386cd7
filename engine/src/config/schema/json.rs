//! The JSON Schema, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::config::values::{Attempts, Listen, Name, Percent, Size, Span, StartFrom};

pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(as_it_is_read).into_generator();
    let mut schema = generator.into_root_schema_for::<super::File>();
    schema.insert("title".into(), "wasmill.toml".into());
    schema.into()
}

/// TOML has no null, a list of one needs no brackets, and anything may come from a variable.
fn as_it_is_read(schema: &mut Schema) {
    // The inner ones come first, so that those made here are not changed again.
    transform_subschemas(&mut as_it_is_read, schema);
    let Some(keys) = schema.as_object_mut() else {
        return;
    };
    keys.retain(|key, value| !value.is_null() && key != "format");
    for list in keys
        .iter_mut()
        .filter(|(key, _)| *key != "required")
        .filter_map(|(_, value)| value.as_array_mut())
    {
        list.retain(|item| !item.is_null() && item != "null");
    }
    if let Some(Value::String(text)) = keys.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    let kind = keys
        .get("type")
        .and_then(|kind| kind.get(0).unwrap_or(kind).as_str())
        .map(str::to_owned);
    match (kind.as_deref(), keys.remove("enum")) {
        (_, Some(choices)) => keys.insert(
            "anyOf".into(),
            json!([{ "enum": choices }, { "pattern": r"\$\{" }]),
        ),
        (Some(kind @ ("integer" | "number" | "boolean" | "array")), _) => {
            keys.insert("type".into(), json!([kind, "string"]))
        }
        _ => None,
    };
}

/// These give the defaults in the spelling of the file.
macro_rules! spell {
    ($($name:ty: $spell:expr),* $(,)?) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let spell: fn(&$name) -> Value = $spell;
                spell(self).serialize(serializer)
            }
        }
    )*};
}

spell! {
    Span: |span| in_units(span.0.as_millis() as usize, &[(86_400_000, "d"), (60_000, "m"), (1000, "s")], "ms"),
    Size: |size| in_units(size.0, &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")], "B"),
    Attempts: |attempts| attempts.0.map_or("unlimited".into(), Into::into),
    Percent: |share| format!("{}%", share.0 * 100.0).into(),
    Name: |name| name.0.clone().into(),
    Listen: |listen| listen.0.to_string().into(),
    StartFrom: |start| match *start {
        StartFrom::Earliest => "earliest".into(),
        StartFrom::Latest => "latest".into(),
        StartFrom::Time(time) => jiff::Timestamp::from_millisecond(time).unwrap_or_default().to_string().into(),
    },
}

fn in_units(amount: usize, units: &[(usize, &str)], least: &str) -> Value {
    let (size, unit) = units
        .iter()
        .copied()
        .find(|(size, _)| amount.is_multiple_of(*size))
        .unwrap_or((1, least));
    format!("{}{unit}", amount / size).into()
}
