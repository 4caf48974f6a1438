//! Writes a [`Document`] in one provider's markup.

mod table;

pub use self::table::*;
use super::document::{Block, BlockKind, Document, Run};

/// What opens and closes a style. Empty where the dialect lacks it.
type Marks = (&'static str, &'static str);

pub struct Dialect {
    bold: Marks,
    italic: Marks,
    strike: Marks,
    code: Marks,
    /// Without it, each line of the block is written as inline code.
    code_block: Option<Marks>,
    quote: Quote,
    /// How many levels of `#` it has. Other headings are bold.
    heading_levels: u8,
    bullet: &'static str,
    line_break: &'static str,
    /// Takes an escaped label and a URL.
    link: fn(&str, &str) -> String,
    /// Writes one character of text so that it stays text. `None` where all text does.
    text_char: Option<fn(Spot, &mut String)>,
    code_char: fn(char, &mut String),
}

enum Quote {
    Prefix(&'static str),
    Around(Marks),
}

/// A character of a line, with what is needed to tell whether it would be read as markup.
#[derive(Clone, Copy)]
struct Spot<'a> {
    c: char,
    previous: Option<char>,
    rest: &'a str,
    /// Only spaces stand before it.
    is_first: bool,
    /// In a bare URL, which clients link as it stands and an escape would break.
    in_url: bool,
}

impl Spot<'_> {
    /// Errs towards yes at the ends of a run, where other markup may adjoin.
    fn is_markdown(self) -> bool {
        let neighbours = [self.previous, self.rest.chars().next()];
        let between = |test: fn(char) -> bool| neighbours.iter().all(|c| c.is_some_and(test));
        match self.c {
            _ if self.in_url => false,
            '[' | ']' | '`' | '\\' => true,
            '*' | '~' => self.is_first || !between(char::is_whitespace),
            '_' => !between(char::is_alphanumeric),
            '#' | '>' => self.is_first,
            '!' => self.rest.is_empty(),
            _ => self.opens_tag(),
        }
    }

    fn opens_tag(self) -> bool {
        self.c == '<'
            && !self.rest.trim_start_matches(' ').starts_with(|c: char| c.is_ascii_digit() || c == '=')
    }

    fn opens_mention(self) -> bool {
        let starts_word = !self.previous.is_some_and(|c| c.is_ascii_alphanumeric());
        self.c == '@' && starts_word && !self.in_url && !self.rest.starts_with(' ')
    }
}

impl Dialect {
    pub fn write(&self, document: &Document) -> String {
        let mut out = String::new();
        for block in &document.blocks {
            if !out.is_empty() {
                out.push_str(if block.tight { self.line_break } else { "\n\n" });
            }
            match (block.kind, self.code_block) {
                (BlockKind::Code, Some((open, close))) => {
                    out.push_str(open);
                    block
                        .runs
                        .iter()
                        .flat_map(|run| run.text.chars())
                        .for_each(|c| (self.code_char)(c, &mut out));
                    out.push_str(close);
                }
                _ => self.write_block(block, &mut out),
            }
        }
        out
    }

    fn write_block(&self, block: &Block, out: &mut String) {
        let ((open, close), prefix) = match self.quote {
            Quote::Prefix(prefix) if block.quoted => (("", ""), prefix),
            Quote::Around(marks) if block.quoted => (marks, ""),
            _ => (("", ""), ""),
        };
        let (marker, is_bold) = match block.kind {
            BlockKind::Heading(level) if level <= self.heading_levels => {
                ("#".repeat(level.into()) + " ", false)
            }
            kind => (block.marker(self.bullet), matches!(kind, BlockKind::Heading(_))),
        };
        out.push_str(open);
        for (index, line) in block.lines().into_iter().enumerate() {
            out.extend(if index == 0 { [prefix, &marker] } else { [self.line_break, prefix] });
            for (position, (run, text)) in line.into_iter().enumerate() {
                let is_code = run.style.code || block.kind == BlockKind::Code;
                let styles = [
                    (run.style.bold || is_bold, self.bold),
                    (run.style.italic, self.italic),
                    (run.style.strike, self.strike),
                ];
                let marks = styles.iter().filter(|(is_on, _)| *is_on).map(|(_, marks)| *marks);
                // Marks must touch the text that they enclose.
                let core = text.trim();
                let (lead, trail) =
                    (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
                if core.is_empty() {
                    out.push_str(text);
                    continue;
                }
                out.push_str(lead);
                out.extend(marks.clone().map(|(open, _)| open));
                self.write_run(run, core, is_code, position == 0, out);
                out.extend(marks.rev().map(|(_, close)| close));
                out.push_str(trail);
            }
        }
        out.push_str(close);
    }

    fn write_run(&self, run: &Run, text: &str, is_code: bool, starts_line: bool, out: &mut String) {
        if let Some(url) = &run.link {
            let mut label = String::new();
            self.write_text(text, false, &mut label);
            out.push_str(&(self.link)(&label, url));
        } else if is_code && !self.code.0.is_empty() {
            out.push_str(self.code.0);
            text.chars().for_each(|c| (self.code_char)(c, out));
            out.push_str(self.code.1);
        } else {
            self.write_text(text, starts_line, out);
        }
    }

    fn write_text(&self, text: &str, starts_line: bool, out: &mut String) {
        let Some(text_char) = self.text_char else { return out.push_str(text) };
        let (mut previous, mut is_first, mut url_end) = (None, starts_line, 0);
        for (at, c) in text.char_indices() {
            if c == 'h' && at >= url_end {
                url_end = at + bare_url_length(&text[at..]);
            }
            let rest = &text[at + c.len_utf8()..];
            text_char(Spot { c, previous, rest, is_first, in_url: at < url_end }, out);
            // Some parsers end a line at a lone carriage return.
            is_first = c == '\r' || is_first && c.is_whitespace();
            previous = Some(c);
        }
    }
}

fn bare_url_length(text: &str) -> usize {
    if !text.starts_with("http://") && !text.starts_with("https://") {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && !":/?#@&=%+,;.-_~".contains(c)).unwrap_or(text.len())
}
