//! Recipients' addresses, each kind in its one spelling.

use phonenumber::country::Id;
use phonenumber::metadata::DATABASE;

/// The keys of a contact's `addresses`.
pub const ADDRESS_KINDS: [&str; 9] =
    ["email", "phone", "apns", "fcm", "ntfy", "slack_bot", "telegram", "wechat", "wecom_app"];
const MAX_ADDRESS_BYTES: usize = 4096;

/// `kind` is one of [`ADDRESS_KINDS`]. An error never quotes the address.
pub fn normalize_address(kind: &str, address: &str, default_region: Option<&str>) -> Result<String, String> {
    let address = label(address.trim())?;
    let made_of = |extra: &str| address.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    let (fits, expected) = match kind {
        "email" => return email(&address),
        "phone" => return phone(&address, default_region),
        "apns" if address.bytes().all(|b| b.is_ascii_hexdigit()) => return Ok(address.to_ascii_lowercase()),
        "apns" => (false, "a device token in hex digits"),
        "fcm" => (made_of("_-:.~%/"), "a registration token, or /topics/NAME"),
        "ntfy" => (made_of("_-") && address.len() <= 64, "a topic of up to 64 letters, digits, _ and -"),
        "slack_bot" => (!address.contains(char::is_whitespace), "a channel or member id, or #name"),
        "telegram" => {
            let is_name = address.starts_with('@') && made_of("@_");
            (is_name || address.parse::<i64>().is_ok(), "a numeric chat id, or @channelname")
        }
        "wechat" => (made_of("_-"), "an openid"),
        // `@all` and `a|b` would reach more than the one recipient.
        "wecom_app" => (made_of("_-@.") && !address.starts_with('@'), "one member's userid"),
        _ => return Err(format!("not a kind of address; expected one of {}", ADDRESS_KINDS.join(", "))),
    };
    if fits { Ok(address) } else { Err(format!("expected {expected}")) }
}

/// Whether `code` is a region that phone numbers are known for, such as `CN`.
pub fn is_region(code: &str) -> bool {
    code.parse::<Id>().is_ok()
}

pub(super) fn label(text: &str) -> Result<String, String> {
    if text.is_empty() || text.len() > MAX_ADDRESS_BYTES || text.contains(char::is_control) {
        return Err(format!("an address is 1 to {MAX_ADDRESS_BYTES} bytes, with no control characters"));
    }
    Ok(text.into())
}

fn email(text: &str) -> Result<String, String> {
    let normalized = text.parse::<lettre::message::Mailbox>().ok().and_then(|mailbox| {
        let domain = url::Host::parse(mailbox.email.domain()).ok()?;
        Some(format!("{}@{domain}", mailbox.email.user()))
    });
    normalized.ok_or_else(|| "expected one mail address, such as li@example.com".into())
}

/// In E.164. Only its length is checked: new number ranges open faster than a release follows them.
fn phone(text: &str, default_region: Option<&str>) -> Result<String, String> {
    let is_layout = |c: char| c.is_whitespace() || "-().\u{2010}\u{2011}\u{2013}\u{202a}\u{202c}".contains(c);
    let compact: String = text.chars().filter(|c| !is_layout(*c)).collect();
    let (is_international, digits) =
        compact.strip_prefix('+').map_or((false, &*compact), |rest| (true, rest));
    let malformed = || "expected a phone number, such as +8613800000000".to_owned();
    if compact.starts_with("+0")
        || !(4..=17).contains(&digits.len())
        || !digits.bytes().all(|byte| byte.is_ascii_digit())
    {
        return Err(malformed());
    }
    let region = default_region.filter(|_| !is_international).and_then(|code| code.parse::<Id>().ok());
    if !is_international && region.is_none() {
        return Err("a phone number needs its country code, such as +86, unless default_region is set".into());
    }
    // Plain cases skip the parser: it is slow, and takes the 8 of +7 812 for Russia's trunk prefix.
    let readings: Vec<(u16, &str)> = match region.and_then(|region| DATABASE.by_id(region.as_ref())) {
        Some(home) => {
            let national = home.national_prefix().and_then(|trunk| digits.strip_prefix(trunk));
            Vec::from_iter(national.map(|national| (home.country_code(), national)))
        }
        None => {
            (1..=3).filter_map(|length| Some((digits[..length].parse().ok()?, &digits[length..]))).collect()
        }
    };
    let is_plain =
        |(code, national): &(u16, &str)| !national.starts_with('0') && is_possible(*code, national);
    if let Some((code, national)) = readings.into_iter().find(is_plain) {
        return Ok(format!("+{code}{national}"));
    }
    let number = phonenumber::parse(region, &compact).map_err(|_| malformed())?;
    let (code, national) = (number.code().value(), number.national().to_string());
    match is_possible(code, &national) {
        true => Ok(format!("+{code}{national}")),
        false => Err("the phone number has too few or too many digits for its country".into()),
    }
}

fn is_possible(country_code: u16, national: &str) -> bool {
    let regions = DATABASE.by_code(&country_code).unwrap_or_default();
    let kinds = regions.iter().map(|region| region.descriptors());
    let mut kinds =
        kinds.flat_map(|all| [all.mobile(), all.fixed_line(), all.toll_free(), all.voip()]).flatten();
    kinds.any(|kind| kind.possible_length().contains(&(national.len() as u16)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_one_spelling() {
        for (kind, written, region, normal) in [
            ("phone", "138 0000 0000", Some("CN"), "+8613800000000"),
            ("phone", "0086 138-0000-0000", Some("CN"), "+8613800000000"),
            ("phone", "8613800000000", Some("CN"), "+8613800000000"),
            ("phone", "+1 (500) 555-0006", Some("CN"), "+15005550006"),
            ("phone", "+44 (0)7400 123456", None, "+447400123456"),
            ("phone", "+39 02 1234 5678", None, "+390212345678"),
            ("phone", "+7 800 123 45 67", None, "+78001234567"),
            ("phone", "8 812 123 45 67", Some("RU"), "+78121234567"),
            ("phone", "+49 0171 2345678", None, "+491712345678"),
            ("phone", "13800000000", Some("CN"), "+8613800000000"),
            ("phone", "1 500 555 0006", Some("US"), "+15005550006"),
            ("email", " Li@Example.COM ", None, "Li@example.com"),
            ("email", "Li <li@bücher.example>", None, "li@xn--bcher-kva.example"),
            ("apns", "AB12", None, "ab12"),
        ] {
            assert_eq!(normalize_address(kind, written, region).as_deref(), Ok(normal), "{written}");
        }
    }

    #[test]
    fn what_is_not_one_address_is_refused() {
        for (kind, written) in [
            ("phone", "13800000000"),
            ("phone", "1.38E+10"),
            ("phone", "+86138"),
            ("phone", "+8613800000000,+8613800000001"),
            ("email", "a@example.com, b@example.com"),
            ("email", "a@example.com\r\nBcc: b@example.com"),
            ("wecom_app", "@all"),
            ("wecom_app", "a|b"),
            ("apns", "../x"),
            ("fax", "1"),
        ] {
            assert!(normalize_address(kind, written, None).is_err(), "{written}");
        }
    }
}
