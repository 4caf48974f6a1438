//! The dialects. Where one has no escape, a character that would be markup becomes a lookalike.

use std::fmt::Write;

use super::{Dialect, Marks, Quote, Spot};

const NONE: Marks = ("", "");

/// Invisible, and keeps `@name` from being read as a mention.
const WORD_JOINER: char = '\u{2060}';

pub const PLAIN: Dialect = Dialect {
    bold: NONE,
    italic: NONE,
    strike: NONE,
    code: NONE,
    code_block: None,
    quote: Quote::Prefix("> "),
    heading_levels: 0,
    bullet: "•",
    line_break: "\n",
    link: |label, url| if label == url { url.into() } else { format!("{label} ({url})") },
    text_char: None,
    code_char: |c, out| out.push(c),
};

/// The text messages of WeCom and Feishu, in which `<@name>`, `<at>` and `<a>` still work.
pub const TAGGED_TEXT: Dialect =
    Dialect { text_char: Some(|spot, out| widen_if(spot.opens_tag(), spot.c, out)), ..PLAIN };

pub const COMMONMARK: Dialect = Dialect {
    bold: ("**", "**"),
    italic: ("*", "*"),
    strike: ("~~", "~~"),
    code: ("`", "`"),
    code_block: Some(("```\n", "\n```")),
    quote: Quote::Prefix("> "),
    heading_levels: 6,
    bullet: "-",
    line_break: "  \n",
    link: |label, url| format!("[{label}]({url})"),
    text_char: Some(|spot, out| backslash_if(starts_list(spot) || starts_entity(spot), spot, out)),
    code_char: |c, out| out.push(without_backtick(c)),
};

pub const DISCORD: Dialect = Dialect {
    heading_levels: 3,
    line_break: "\n",
    text_char: Some(|spot, out| {
        backslash_if(starts_list(spot) || spot.c == '|', spot, out);
        out.extend(spot.opens_mention().then_some(WORD_JOINER));
    }),
    ..COMMONMARK
};

pub const WECOM: Dialect = Dialect {
    italic: NONE,
    strike: NONE,
    code_block: None,
    bullet: "•",
    line_break: "\n",
    text_char: Some(|spot, out| widen_if(spot.is_markdown(), spot.c, out)),
    code_char: |c, out| widen_if(matches!(c, '<' | '[' | '`'), c, out),
    ..COMMONMARK
};

pub const DINGTALK: Dialect =
    Dialect { strike: NONE, code: NONE, code_block: None, text_char: WECOM.text_char, ..COMMONMARK };

pub const FEISHU: Dialect = Dialect {
    line_break: "\n",
    text_char: Some(|spot, out| match spot.is_markdown() || starts_list(spot) || starts_entity(spot) {
        true => _ = write!(out, "&#{};", spot.c as u32),
        false => out.push(spot.c),
    }),
    code_char: |c, out| widen_if(matches!(c, '<' | '`'), c, out),
    ..COMMONMARK
};

/// For a Slack message that turns `mrkdwn` off.
pub const SLACK_TEXT: Dialect = Dialect { text_char: Some(|spot, out| entity(spot.c, out)), ..PLAIN };

pub const SLACK: Dialect = Dialect {
    bold: ("*", "*"),
    italic: ("_", "_"),
    strike: ("~", "~"),
    heading_levels: 0,
    bullet: "•",
    line_break: "\n",
    link: |label, url| format!("<{}|{label}>", url.replace('&', "&amp;")),
    text_char: Some(|spot, out| match spot.c {
        '*' | '_' | '~' | '`' => widen_if(spot.is_markdown(), spot.c, out),
        c => entity(c, out),
    }),
    code_char: |c, out| entity(without_backtick(c), out),
    ..COMMONMARK
};

/// Telegram's HTML.
pub const TELEGRAM: Dialect = Dialect {
    bold: ("<b>", "</b>"),
    italic: ("<i>", "</i>"),
    strike: ("<s>", "</s>"),
    code: ("<code>", "</code>"),
    code_block: Some(("<pre>", "</pre>")),
    quote: Quote::Around(("<blockquote>", "</blockquote>")),
    link: |label, url| format!(r#"<a href="{}">{label}</a>"#, url.replace('&', "&amp;")),
    text_char: Some(|spot, out| {
        entity(spot.c, out);
        out.extend(spot.opens_mention().then_some(WORD_JOINER));
    }),
    code_char: entity,
    ..PLAIN
};

fn starts_list(spot: Spot) -> bool {
    spot.is_first && matches!(spot.c, '-' | '+' | '=')
}

fn starts_entity(spot: Spot) -> bool {
    spot.c == '&' && !spot.in_url && spot.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '#')
}

fn backslash_if(is_also_markup: bool, spot: Spot, out: &mut String) {
    out.extend((is_also_markup || spot.is_markdown()).then_some('\\'));
    out.push(spot.c);
}

/// Writes the full-width form of an ASCII character: `＜` for `<`.
fn widen_if(is_markup: bool, c: char, out: &mut String) {
    out.push(char::from_u32(c as u32 + 0xFEE0).filter(|_| is_markup).unwrap_or(c));
}

fn without_backtick(c: char) -> char {
    if c == '`' { '｀' } else { c }
}

fn entity(c: char, out: &mut String) {
    match c {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        c => out.push(c),
    }
}
