use crate::{Output, Result};

/// What a batch handler returns, unless it fails for all messages with an `Err`.
///
/// ```
/// use wasmill_sdk::{Message, NoSettings, Outcomes, Output, Result};
///
/// fn handle(_: &NoSettings, messages: Vec<Message>) -> Result<Outcomes> {
///     let shout = |message: Message| Ok(vec![Output::new(message.text()?.to_uppercase())]);
///     Ok(messages.into_iter().map(shout).collect())
/// }
/// wasmill_sdk::export!(batch = handle);
///
/// let outcomes = handle(&NoSettings {}, vec![Message::new("a"), Message::tombstone()]);
/// let Ok(Outcomes::Each(results)) = outcomes else { panic!() };
/// assert!(results[0].is_ok() && results[1].is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcomes {
    /// Every message is done, and has no outputs.
    AllDone,
    /// One result for each message, in their order.
    Each(Vec<Result<Vec<Output>>>),
}

impl FromIterator<Result<Vec<Output>>> for Outcomes {
    fn from_iter<I: IntoIterator<Item = Result<Vec<Output>>>>(results: I) -> Self {
        Self::Each(results.into_iter().collect())
    }
}
