//! Flattens the nested elements of Markdown or HTML into a [`Document`].

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::document::{Block, BlockKind, Document, Run, Style};

const MAX_LIST_DEPTH: usize = 6;
#[rustfmt::skip]
const ENDS_A_LINK: &AsciiSet = &CONTROLS
    .add(b' ').add(b'<').add(b'>').add(b'(').add(b')').add(b'[').add(b']')
    .add(b'|').add(b'"').add(b'\'').add(b'`').add(b'\\').add(b'*');

/// How many elements of each kind are open.
#[derive(Default)]
pub struct Open {
    pub bold: u32,
    pub italic: u32,
    pub strike: u32,
    pub code: u32,
    pub quote: u32,
}

#[derive(Default)]
pub struct Builder {
    document: Document,
    block: Block,
    pub open: Open,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u32>>,
    link: Option<Run>,
}

impl Builder {
    pub fn text(&mut self, text: &str) {
        if let Some(link) = &mut self.link {
            link.text.push_str(&text.replace('\n', " "));
            return;
        }
        let style = self.style();
        match self.block.runs.last_mut() {
            Some(last) if last.style == style && last.link.is_none() => last.text.push_str(text),
            _ if text.is_empty() => {}
            _ => self.block.runs.push(Run { text: text.into(), style, link: None }),
        }
    }

    /// Whether a space here would add nothing.
    pub fn is_after_space(&self) -> bool {
        let last = self.link.as_ref().filter(|link| !link.text.is_empty()).or(self.block.runs.last());
        last.is_none_or(|run| run.text.ends_with([' ', '\n']))
    }

    fn style(&self) -> Style {
        let Open { bold, italic, strike, code, .. } = self.open;
        Style { bold: bold > 0, italic: italic > 0, strike: strike > 0, code: code > 0 }
    }

    /// Ends the current block, unless it is an item that still waits for its text.
    pub fn start(&mut self, kind: BlockKind) {
        let is_waiting = matches!(self.block.kind, BlockKind::Item { .. }) && self.block.runs.is_empty();
        if !(is_waiting && kind == BlockKind::Paragraph) {
            self.end_block();
            self.block.kind = kind;
        }
    }

    pub fn end_block(&mut self) {
        self.end_link();
        let mut block = std::mem::take(&mut self.block);
        if let Some(last) = block.runs.last_mut() {
            last.text.truncate(last.text.trim_end().len());
        }
        block.runs.retain(|run| !run.text.is_empty());
        if !block.runs.is_empty() {
            self.document.blocks.push(Block { quoted: self.open.quote > 0, ..block });
        }
    }

    pub fn start_list(&mut self, first_number: Option<u32>) {
        self.end_block();
        self.lists.push(first_number);
    }

    pub fn end_list(&mut self) {
        self.end_block();
        self.lists.pop();
    }

    pub fn start_item(&mut self) {
        let depth = self.lists.len().clamp(1, MAX_LIST_DEPTH) as u8 - 1;
        let next = self.lists.last_mut().and_then(Option::as_mut);
        let number = next.map(|next| std::mem::replace(next, next.saturating_add(1)));
        self.start(BlockKind::Item { depth, number });
        let previous = self.document.blocks.last();
        self.block.tight = previous.is_some_and(|block| matches!(block.kind, BlockKind::Item { .. }));
    }

    /// A table is a block with a line for each row.
    pub fn start_row(&mut self) {
        if !self.block.runs.is_empty() {
            self.text("\n");
        }
    }

    pub fn start_cell(&mut self) {
        if self.block.runs.last().is_some_and(|run| !run.text.ends_with('\n')) {
            self.text(if self.is_after_space() { "| " } else { " | " });
        }
    }

    /// The label is one run, in the style that the link starts in. An unsafe link leaves only its label.
    pub fn start_link(&mut self, target: &str) {
        if self.link.is_none() {
            self.link =
                safe_link(target).map(|url| Run { link: Some(url), style: self.style(), ..Run::default() });
        }
    }

    pub fn end_link(&mut self) {
        if let Some(mut run) = self.link.take() {
            if run.text.trim().is_empty() {
                run.text = run.link.clone().unwrap_or_default();
            }
            self.block.runs.push(run);
        }
    }

    pub fn finish(mut self) -> Document {
        self.end_block();
        self.document
    }
}

/// Other schemes run scripts, or mention people: `tg://user`, and Slack's `<!channel|…>`.
pub fn safe_link(target: &str) -> Option<String> {
    let target = target.trim();
    let has_scheme =
        |scheme: &&str| target.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme));
    ["http://", "https://", "mailto:", "tel:"].into_iter().find(has_scheme)?;
    Some(utf8_percent_encode(target, ENDS_A_LINK).to_string())
}
