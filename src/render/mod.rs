//! From a message to text: templates, escaping, each provider's markup, and fitting to size.

mod engine;
mod escape;
mod outgoing;
mod template;
mod variables;

pub use engine::Snippet;
pub use escape::{Escape, percent_encode};
pub use outgoing::{Outgoing, Rendered};
pub use template::CompiledTemplate;
pub use variables::Variables;
