//! Builds the mail for one delivery.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lettre::Message;
use lettre::address::Envelope;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{self, Body, Mailbox, MultiPart, SinglePart};
use serde::Deserialize;

use super::KIND;
use crate::model::{Invalid, require};
use crate::providers::vendor::recipient;
use crate::providers::{Outgoing, normalize_address, require_text, take_options};
use crate::render::{Fitted, Limit, Rendered, dialect, escape_html};

const MAX_COPIES: usize = 50;

/// One unbroken word of this length still fits a header line.
const MAX_SUBJECT: Limit = Limit::Chars(900);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    cc: Vec<String>,
    reply_to: Option<String>,
    attachments: Vec<Attachment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attachment {
    filename: String,
    /// In base64.
    content: String,
    content_type: Option<String>,
}

/// A delivery that has been found fit to mail.
pub struct Mail<'a> {
    outgoing: Outgoing<'a>,
    content: Rendered<'a>,
    to: Mailbox,
    cc: Vec<Mailbox>,
    reply_to: Option<Mailbox>,
    attachments: Vec<(String, ContentType, Vec<u8>)>,
}

#[derive(Clone)]
pub struct MailText {
    pub subject: Fitted<String>,
    pub plain: String,
    pub html: Option<String>,
}

pub fn mailbox(field: &str, text: &str) -> Result<Mailbox, Invalid> {
    let address = normalize_address("email", text, None).map_err(|cause| Invalid::new(field, cause))?;
    let name = text.trim().parse::<Mailbox>().ok().and_then(|mailbox| mailbox.name);
    Ok(Mailbox::new(name, address.parse().map_err(|error| Invalid::new(field, error))?))
}

impl<'a> Mail<'a> {
    pub fn read(outgoing: &Outgoing<'a>) -> Result<Self, Invalid> {
        let mut content = outgoing.render(KIND)?;
        let Options { cc, reply_to, attachments } = take_options(&mut content, KIND)?;
        require_text(&content)?;
        require(cc.len() <= MAX_COPIES, "options.smtp.cc", format_args!("at most {MAX_COPIES} addresses"))?;
        // A template may render an address to nothing.
        let cc = cc.iter().enumerate().filter(|(_, address)| !address.is_empty());
        let cc = cc.map(|(index, address)| mailbox(&format!("options.smtp.cc[{index}]"), address));
        let reply_to = reply_to.filter(|address| !address.is_empty());
        let attachments = attachments.into_iter().enumerate().map(|(index, attachment)| {
            attachment
                .decode()
                .map_err(|invalid| invalid.under(format_args!("options.smtp.attachments[{index}]")))
        });
        Ok(Self {
            outgoing: *outgoing,
            content,
            to: mailbox("to", recipient(outgoing, None)?)?,
            cc: cc.collect::<Result<_, _>>()?,
            reply_to: reply_to.map(|address| mailbox("options.smtp.reply_to", &address)).transpose()?,
            attachments: attachments.collect::<Result<_, _>>()?,
        })
    }

    pub fn text(&self) -> MailText {
        let subject = self.content.heading().unwrap_or_default().replace(char::is_control, " ");
        let (mut plain, mut html) = (dialect::PLAIN.write(&self.content.document()), self.content.html());
        if let Some(url) = self.outgoing.unsubscribe_url.filter(|url| !plain.contains(url)) {
            let locale = self.outgoing.locale.or(self.outgoing.content.locale.as_deref()).unwrap_or_default();
            let label = if locale.starts_with("zh") { "退订" } else { "Unsubscribe" };
            plain += &format!("\n\n{label}: {url}");
            if let Some(html) = &mut html {
                let end = html.to_ascii_lowercase().rfind("</body").unwrap_or(html.len());
                html.insert_str(
                    end,
                    &format!(r#"<p><small><a href="{}">{label}</a></small></p>"#, escape_html(url)),
                );
            }
        }
        MailText { subject: MAX_SUBJECT.shorten(&subject), plain, html }
    }

    pub fn message(self, from: &Mailbox, text: MailText) -> Result<Message, Invalid> {
        let Outgoing { id, created_at, unsubscribe_url, .. } = self.outgoing;
        let header = |name, value: String| HeaderValue::new(HeaderName::new_from_ascii_str(name), value);
        let recipients =
            [&self.to].into_iter().chain(&self.cc).map(|mailbox| mailbox.email.clone()).collect();
        let unfit = |error| Invalid::new("to", error);
        let mut builder = Message::builder()
            .envelope(Envelope::new(Some(from.email.clone()), recipients).map_err(unfit)?)
            // The same on every attempt, so that a mailbox can drop a repeat.
            .message_id(Some(format!("<{id}.{}@{}>", created_at.0, from.email.domain())))
            .from(from.clone())
            .to(self.to)
            .subject(text.subject.value)
            .raw_header(header("Auto-Submitted", "auto-generated".into()));
        builder = self.cc.into_iter().fold(builder, |builder, mailbox| builder.cc(mailbox));
        if let Some(mailbox) = self.reply_to {
            builder = builder.reply_to(mailbox);
        }
        if let Some(url) = unsubscribe_url {
            builder = builder
                .raw_header(header("List-Unsubscribe", format!("<{url}>")))
                .raw_header(header("List-Unsubscribe-Post", "List-Unsubscribe=One-Click".into()));
        }
        let alternatives = |plain, html| MultiPart::alternative_plain_html(plain, html);
        let mixed = match (text.html, self.attachments.is_empty()) {
            (None, true) => return builder.singlepart(SinglePart::plain(text.plain)).map_err(unfit),
            (Some(html), true) => return builder.multipart(alternatives(text.plain, html)).map_err(unfit),
            (None, false) => MultiPart::mixed().singlepart(SinglePart::plain(text.plain)),
            (Some(html), false) => MultiPart::mixed().multipart(alternatives(text.plain, html)),
        };
        let mixed = self.attachments.into_iter().fold(mixed, |mixed, (filename, content_type, bytes)| {
            // Any other encoding lets relays change a text file's line ends.
            let body =
                Body::new_with_encoding(bytes, ContentTransferEncoding::Base64).unwrap_or_else(Body::new);
            mixed.singlepart(message::Attachment::new(filename).body(body, content_type))
        });
        builder.multipart(mixed).map_err(unfit)
    }
}

impl Attachment {
    fn decode(mut self) -> Result<(String, ContentType, Vec<u8>), Invalid> {
        let is_name = (1..=255).contains(&self.filename.len()) && !self.filename.contains(char::is_control);
        require(is_name, "filename", "must be 1 to 255 bytes, with no control characters")?;
        let content_type = self.content_type.as_deref().unwrap_or("application/octet-stream");
        let content_type =
            ContentType::parse(content_type).map_err(|_| Invalid::new("content_type", "not a media type"))?;
        // The `base64` command wraps its lines.
        self.content.retain(|c| !c.is_ascii_whitespace());
        let bytes =
            BASE64_STANDARD.decode(&self.content).map_err(|_| Invalid::new("content", "not base64"))?;
        Ok((self.filename, content_type, bytes))
    }
}
