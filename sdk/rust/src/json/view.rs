//! A JSON object that is read and changed a field at a time.

use serde::{Deserialize, Serialize};

use super::scan::{self, Entry};
use super::write::append;
use crate::{Failure, OrFail, Result};

/// A JSON object of which only the fields that are asked for are parsed. The others go out as they came in.
///
/// ```
/// # use wasmill_sdk::Message;
/// let message = Message::new(r#"{"quantity":3,"price":19.90,"card":"4111"}"#);
/// let mut order = message.view()?;
/// order.set("bulk", &(order.get::<u32>("quantity")? > 2))?;
/// order.remove("card");
/// let output = message.into_output().with_value(order);
/// assert_eq!(output.value.unwrap(), br#"{"quantity":3,"price":19.90,"bulk":true}"#);
/// # Ok::<(), wasmill_sdk::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct View {
    /// The object as it came, followed by the members that were set.
    text: String,
    members: Vec<Entry>,
    is_changed: bool,
}

impl View {
    pub(crate) fn new(source: &str) -> Result<Self> {
        let members = scan::index(source, 1).or_reject("the value is not the expected JSON")?;
        if !source.trim_ascii_start().starts_with('{') {
            return Err(Failure::reject("the value is not a JSON object"));
        }
        let mut text = String::with_capacity(source.len() + 128);
        text.push_str(source);
        Ok(Self {
            text,
            members,
            is_changed: false,
        })
    }

    /// One field. A missing one is `None` to an `Option`. Otherwise it is rejected, as is one that does not fit `T`.
    ///
    /// Of a repeated key, the last counts.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        let mut members = self.members.iter();
        match members.rfind(|member| has_key(&self.text, member, key)) {
            Some(member) => super::parse(&self.text[member.value.clone()]).map_err(|error| {
                Failure::reject(format!("the field {key:?} is not as expected: {error}"))
            }),
            None => serde_json::from_str("null")
                .map_err(|_| Failure::reject(format!("the value has no field {key:?}"))),
        }
    }

    /// Replaces a field where it stands, or adds it at the end. Of a repeated key, one is left.
    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let member = self
            .append_member(key, value)
            .or_reject(super::UNWRITABLE)?;
        let mut members = self.members.iter();
        let place = members.position(|member| has_key(&self.text, member, key));
        if place.is_some() {
            self.remove(key);
        }
        self.members
            .insert(place.unwrap_or(self.members.len()), member);
        self.is_changed = true;
        Ok(())
    }

    /// Removes a field, however often it is there.
    pub fn remove(&mut self, key: &str) {
        let count = self.members.len();
        self.members
            .retain(|member| !has_key(&self.text, member, key));
        self.is_changed |= self.members.len() < count;
    }

    fn append_member(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<Entry, Box<dyn std::error::Error>> {
        let mut member = Vec::with_capacity(key.len() + 64);
        append(&mut member, key, self.text.as_bytes())?;
        let start = self.text.len();
        let colon = start + member.len();
        member.push(b':');
        append(&mut member, value, self.text.as_bytes())?;
        self.text.push_str(str::from_utf8(&member)?);
        Ok(Entry {
            key: start..colon,
            value: colon + 1..self.text.len(),
            nested: 0,
        })
    }
}

fn has_key(text: &str, member: &Entry, key: &str) -> bool {
    scan::spells(&text.as_bytes()[member.key.clone()], key)
}

/// The object's text, as `with_value` takes it.
impl From<View> for Vec<u8> {
    fn from(view: View) -> Self {
        let text = view.text.into_bytes();
        if !view.is_changed {
            return text;
        }
        let mut object = Self::with_capacity(text.len());
        object.push(b'{');
        for (index, member) in view.members.iter().enumerate() {
            if index > 0 {
                object.push(b',');
            }
            object.extend_from_slice(&text[member.key.start..member.value.end]);
        }
        object.push(b'}');
        object
    }
}
