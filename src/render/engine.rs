//! Jinja sources, compiled once and rendered within bounds.

use std::io;
use std::sync::LazyLock;

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::de::IgnoredAny;

use super::escape::{Escape, percent_encode, place_json_values};
use super::variables::Variables;
use crate::model::Invalid;

const MAX_STEPS: u64 = 500_000;
const MAX_OUTPUT_BYTES: usize = 2 << 20;
const MAX_NESTING: usize = 100;

/// Clones share its filters and tests.
static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    // `{% if x %}` may ask about a missing variable; printing one is an error.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // Lets an error name the variable that is missing. It costs nothing until there is one.
    environment.set_debug(true);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_recursion_limit(MAX_NESTING);
    environment.set_auto_escape_callback(|name| match Escape::named(name) {
        Escape::None => AutoEscape::None,
        escape => AutoEscape::Custom(escape.name().into()),
    });
    environment.set_formatter(|out, state, value| match state.auto_escape() {
        AutoEscape::None => Escape::None.write(value, out),
        AutoEscape::Custom(name) => Escape::named(name).write(value, out),
        _ => Escape::Html.write(value, out),
    });
    // The built-in one keeps slashes, and its result would be encoded again inside a URL.
    environment
        .add_filter("urlencode", |text: String| Value::from_safe_string(percent_encode(&text).to_string()));
    environment
});

/// One Jinja source.
#[derive(Debug)]
pub struct Snippet {
    /// Holds the source under the name of its escape.
    environment: Environment<'static>,
    escape: Escape,
    field: String,
}

impl Snippet {
    /// `field` is where the source was written; errors name it.
    pub fn compile(field: impl Into<String>, source: &str, escape: Escape) -> Result<Self, Invalid> {
        let (field, mut environment) = (field.into(), ENVIRONMENT.clone());
        match environment.add_template_owned(escape.name(), source.to_owned()) {
            Ok(()) => Ok(Self { environment, escape, field }),
            Err(error) => {
                Err(Invalid::new(field, format_args!("line {}: {}", line_of(&error), cause_of(&error))))
            }
        }
    }

    pub fn render(&self, variables: &Variables) -> Result<String, Invalid> {
        let mut output = BoundedOutput(Vec::with_capacity(256));
        let template = self.environment.get_template(self.escape.name());
        template
            .and_then(|template| template.render_captured_to(variables.root(), &mut output).map(drop))
            .map_err(|error| self.fault(format_args!("line {}: {}", line_of(&error), cause_of(&error))))?;
        let text = String::from_utf8(output.0).map_err(|error| self.fault(error))?;
        if self.escape != Escape::Json {
            return Ok(text);
        }
        let json = place_json_values(&text);
        match serde_json::from_str::<IgnoredAny>(&json) {
            Ok(_) => Ok(json),
            Err(error) => Err(self.fault(format_args!("gives no valid JSON: {error}"))),
        }
    }

    /// A source that compiled fails only for the data that it is given.
    fn fault(&self, cause: impl std::fmt::Display) -> Invalid {
        Invalid::new("data", format_args!("template {}, {cause}", self.field))
    }
}

fn line_of(error: &Error) -> usize {
    error.line().unwrap_or(1)
}

fn cause_of(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("rendering takes more than {MAX_STEPS} steps"),
        (ErrorKind::WriteFailure, _) => format!("the result is longer than {} MiB", MAX_OUTPUT_BYTES >> 20),
        (ErrorKind::UndefinedError, Some(detail)) => format!("missing variable: {detail}"),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}

struct BoundedOutput(Vec<u8>);

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
