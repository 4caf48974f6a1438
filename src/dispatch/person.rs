//! What a contact's wishes mean for a delivery. Asked on acceptance, and again before each attempt.

use crate::catalog::{Catalog, Snapshot};
use crate::model::{Contact, Delivery, Name, Priority, Status, Time, WaitingFor};
use crate::providers::{Addressing, Outgoing};

/// What a delivery's content takes from its contact.
#[derive(Default)]
pub struct Personal<'a> {
    locale: Option<&'a str>,
    unsubscribe_url: Option<String>,
}

impl<'a> Personal<'a> {
    pub fn of(delivery: &Delivery, contact: Option<&'a Contact>, catalog: &Catalog) -> Self {
        let Some((name, contact)) = delivery.contact.as_ref().zip(contact) else { return Self::default() };
        let optional = delivery.category.as_ref().filter(|_| !is_required(delivery, &catalog.snapshot()));
        Self {
            locale: contact.locale.as_deref(),
            unsubscribe_url: optional.and_then(|category| catalog.unsubscribe_url(name, category)),
        }
    }

    pub fn add_to(&'a self, plain: Outgoing<'a>) -> Outgoing<'a> {
        Outgoing {
            locale: plain.locale.or(self.locale),
            unsubscribe_url: self.unsubscribe_url.as_deref(),
            ..plain
        }
    }
}

fn is_required(delivery: &Delivery, snapshot: &Snapshot) -> bool {
    let category = delivery.category.as_ref().and_then(|name| snapshot.categories.get(name));
    category.is_some_and(|category| category.required)
}

/// Suppresses the delivery or makes it wait, if the contact does not want it now. Gives whether it did.
pub fn hold_back(delivery: &mut Delivery, contact: &Contact, snapshot: &Snapshot, now: Time) -> bool {
    if is_required(delivery, snapshot) {
        return false;
    }
    if let Some(category) = delivery.category.as_ref().filter(|category| contact.opt_out.contains(category)) {
        delivery.end(Status::Suppressed, Some(format!("the contact has opted out of {category}")), now);
        return true;
    }
    let Some(end) = contact.quiet_until(now).filter(|_| delivery.priority != Priority::High) else {
        return false;
    };
    // The wait is the contact's own, and must not use up `max_age`.
    delivery.schedule(end, snapshot.max_age(&delivery.target).unwrap_or_default());
    delivery.wait(WaitingFor::QuietHours, end);
    true
}

/// The `to` that a channel gets for a contact, or why the channel cannot reach them.
pub fn address_for<'a>(
    name: &'a Name,
    contact: &'a Contact,
    addressing: Addressing,
) -> Result<Option<&'a str>, String> {
    match addressing {
        Addressing::None => Ok(None),
        Addressing::Label => Ok(Some(name)),
        // A channel's own default recipient is somebody else.
        Addressing::Required(kind) | Addressing::Optional(kind) => match contact.addresses.get(kind) {
            Some(address) => Ok(Some(address)),
            None => Err(format!("the contact has no {kind} address")),
        },
    }
}
