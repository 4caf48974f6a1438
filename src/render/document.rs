//! Formatted text with no markup left in it: blocks of styled runs.

/// Styles do not nest, so a document can be cut anywhere and stay well formed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Document {
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Block {
    pub kind: BlockKind,
    pub quoted: bool,
    /// Follows the block before it without an empty line.
    pub tight: bool,
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum BlockKind {
    #[default]
    Paragraph,
    Heading(u8),
    /// The first line of a list item; the outermost list has depth 0.
    Item {
        depth: u8,
        number: Option<u32>,
    },
    Code,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    pub text: String,
    pub style: Style,
    /// Has a scheme that is safe to follow, and no character that ends a link in any dialect.
    pub link: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub bold: bool,
    pub italic: bool,
    pub strike: bool,
    pub code: bool,
}

impl Block {
    fn of(text: &str, style: Style) -> Self {
        Self { runs: vec![Run { text: text.replace("\r\n", "\n"), style, link: None }], ..Self::default() }
    }

    /// Each line as its runs, with the part of each run's text that is on the line.
    pub fn lines(&self) -> Vec<Vec<(&Run, &str)>> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for run in &self.runs {
            for (index, text) in run.text.split('\n').enumerate() {
                if index > 0 {
                    lines.push(std::mem::take(&mut line));
                }
                line.extend((!text.is_empty()).then_some((run, text)));
            }
        }
        lines.push(line);
        lines
    }

    /// What stands before a list item's text.
    pub fn marker(&self, bullet: &str) -> String {
        let BlockKind::Item { depth, number } = self.kind else { return String::new() };
        let sign = number.map_or_else(|| bullet.into(), |number| format!("{number}."));
        format!("{}{sign} ", "   ".repeat(depth.into()))
    }
}

impl Document {
    pub fn plain(text: &str) -> Self {
        Self { blocks: Vec::from_iter((!text.is_empty()).then(|| Block::of(text, Style::default()))) }
    }

    /// For a provider that has no place for a title: puts it on top, in bold.
    pub fn titled(mut self, title: Option<&str>) -> Self {
        if let Some(title) = title {
            self.blocks.iter_mut().take(1).for_each(|first| first.tight = true);
            self.blocks.insert(0, Block::of(title, Style { bold: true, ..Style::default() }));
        }
        self
    }

    /// In bytes, links included. Writing it takes time in proportion.
    pub(super) fn size(&self) -> usize {
        self.blocks.iter().flat_map(|block| &block.runs).map(|run| run.text.len() + run.link_size()).sum()
    }

    /// The first `keep` bytes, as [`Document::size`] counts them, and an ellipsis.
    pub(super) fn cut(&self, mut keep: usize) -> Self {
        let mut cut = Self::default();
        for block in &self.blocks {
            let mut runs = Vec::new();
            for run in &block.runs {
                let room = keep.saturating_sub(run.link_size());
                let text = &run.text[..run.text.floor_char_boundary(room)];
                if !text.is_empty() {
                    runs.push(Run { text: text.into(), style: run.style, link: run.link.clone() });
                }
                if text.len() < run.text.len() {
                    runs.push(Run { text: "…".into(), ..Run::default() });
                    cut.blocks.push(Block { runs, ..*block });
                    return cut;
                }
                keep = room - text.len();
            }
            cut.blocks.push(Block { runs, ..*block });
        }
        cut
    }
}

impl Run {
    fn link_size(&self) -> usize {
        self.link.as_ref().map_or(0, String::len)
    }
}
