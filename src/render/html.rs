//! Reads HTML for the providers that take none, and for a mail's text part.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::builder::Builder;
use super::document::{BlockKind, Document};

pub fn to_document(source: &str) -> Document {
    let mut emitter = DefaultEmitter::<()>::default();
    emitter.naively_switch_states(true);
    let mut builder = Builder::default();
    let (mut is_hidden, mut keeps_spaces) = (false, false);
    for Ok(token) in Tokenizer::new_with_emitter(source, emitter) {
        match token {
            Token::StartTag(tag) => {
                is_hidden = matches!(&tag.name[..], b"script" | b"style" | b"title");
                keeps_spaces |= &tag.name[..] == b"pre";
                start(&mut builder, &tag);
            }
            Token::EndTag(tag) => {
                is_hidden = false;
                keeps_spaces &= &tag.name[..] != b"pre";
                end(&mut builder, &tag.name);
            }
            Token::String(_) if is_hidden => {}
            Token::String(text) if keeps_spaces => builder.text(&String::from_utf8_lossy(&text)),
            Token::String(text) => add_words(&mut builder, &String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    builder.finish()
}

fn add_words(builder: &mut Builder, text: &str) {
    for (index, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
        if index > 0 && !builder.is_after_space() {
            builder.text(" ");
        }
        builder.text(word);
    }
}

/// The count of open elements that `name` belongs to.
fn counter<'a>(builder: &'a mut Builder, name: &[u8]) -> Option<&'a mut u32> {
    match name {
        b"b" | b"strong" => Some(&mut builder.open.bold),
        b"i" | b"em" => Some(&mut builder.open.italic),
        b"s" | b"del" => Some(&mut builder.open.strike),
        b"code" => Some(&mut builder.open.code),
        b"blockquote" => {
            builder.end_block();
            Some(&mut builder.open.quote)
        }
        _ => None,
    }
}

fn start(builder: &mut Builder, tag: &StartTag<()>) {
    if let Some(count) = counter(builder, &tag.name) {
        *count += 1;
    }
    match &tag.name[..] {
        b"p" | b"div" | b"table" | b"hr" => builder.start(BlockKind::Paragraph),
        [b'h', level @ b'1'..=b'6'] => builder.start(BlockKind::Heading(level - b'0')),
        b"pre" => builder.start(BlockKind::Code),
        b"ul" => builder.start_list(None),
        b"ol" => builder.start_list(Some(1)),
        b"li" => builder.start_item(),
        b"tr" => builder.start_row(),
        b"td" | b"th" => builder.start_cell(),
        b"br" => builder.text("\n"),
        b"a" => {
            if let Some(target) = tag.attributes.get(&b"href"[..]) {
                builder.start_link(&String::from_utf8_lossy(target));
            }
        }
        _ => {}
    }
}

fn end(builder: &mut Builder, name: &[u8]) {
    if let Some(count) = counter(builder, name) {
        *count = count.saturating_sub(1);
    }
    match name {
        b"p" | b"div" | b"table" | b"pre" | b"li" | [b'h', b'1'..=b'6'] => builder.end_block(),
        b"ul" | b"ol" => builder.end_list(),
        b"a" => builder.end_link(),
        _ => {}
    }
}
