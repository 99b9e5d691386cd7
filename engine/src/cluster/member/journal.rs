//! The node's latest log lines, for its report. A handler's lines cannot crowd out the engine's.

use std::collections::VecDeque;
use std::fmt::{Debug, Write};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::cluster::wire::LogLine;

const LINES: usize = 30;
const MAX_CHARACTERS: usize = 400;

static KEPT: Mutex<[VecDeque<LogLine>; 2]> = Mutex::new([VecDeque::new(), VecDeque::new()]);

pub fn lines() -> Vec<LogLine> {
    let mut lines = Vec::from_iter(KEPT.lock().iter().flatten().cloned());
    lines.sort_by_key(|line| line.at);
    lines
}

pub struct Journal;

impl<S: Subscriber> Layer<S> for Journal {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let from_handler = event.metadata().target() == "handler";
        if level
            <= if from_handler {
                Level::INFO
            } else {
                Level::WARN
            }
            && event.metadata().target() != "trace"
        {
            let level = level.as_str().to_lowercase();
            let mut line = LogLine {
                at: crate::cluster::now(),
                level,
                subscription: None,
                from_handler,
                text: String::new(),
            };
            event.record(&mut line);
            line.text = format!("{:.MAX_CHARACTERS$}", line.text.trim());
            let kept = &mut KEPT.lock()[usize::from(from_handler)];
            kept.push_front(line);
            kept.truncate(LINES);
        }
    }
}

impl Visit for LogLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "subscription" => self.subscription = Some(value.into()),
            _ => self.record_debug(field, &format_args!("{value:.MAX_CHARACTERS$}")),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" | "text" => self.text.insert_str(0, &format!("{value:?}")),
            name => _ = write!(self.text, " {name}={value:?}"),
        }
    }
}
