//! What a contact's wishes mean for a delivery. Asked on acceptance, and again before each attempt.

use crate::catalog::Snapshot;
use crate::model::{Contact, Delivery, Name, Priority, Status, Time, WaitingFor};
use crate::providers::Addressing;

/// Suppresses the delivery or makes it wait, if the contact does not want it at `at`. Gives whether it did.
pub fn hold_back(
    delivery: &mut Delivery,
    contact: &Contact,
    category: Option<&Name>,
    snapshot: &Snapshot,
    at: Time,
    now: Time,
) -> bool {
    if category.and_then(|name| snapshot.categories.get(name)).is_some_and(|category| category.required) {
        return false;
    }
    if let Some(category) = category.filter(|category| contact.opt_out.contains(category)) {
        delivery.end(Status::Suppressed, Some(format!("the contact has opted out of {category}")), now);
        return true;
    }
    let Some(end) = contact.quiet_until(at).filter(|_| delivery.priority != Priority::High) else {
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
